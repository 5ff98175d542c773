// Schedules that `warpkiln tune` has stored. One serves its problem at all lengths that round up to the same powers of
// two. A process reads them once.
#pragma once

#include <string>

#include "api/attention/operands.h"
#include "runtime/device.h"

namespace warpkiln::api {

kernels::Grid grid_on(const AttentionTask& task, const runtime::Device& device);
kernels::ScheduleChoice schedule_in_table(const AttentionTask& task, const runtime::Device& device);

/// The tuned schedule, else the table's. Once warm it allocates nothing.
kernels::ScheduleChoice schedule_for(const AttentionTask& task, const runtime::Device& device);
/// The same with no device at hand, and so for the last one of this target that was tuned.
kernels::ScheduleChoice schedule_for(const AttentionTask& task, const target::Target& target);

/// For later processes. `label` tells people what was tuned.
void store_schedule(const AttentionTask& task, const runtime::Device& device,
                    const kernels::AttentionSchedule& schedule, const std::string& label);

}  // namespace warpkiln::api
