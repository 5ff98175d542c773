// The tables behind `choose_schedule`, one for each kind of target.
#pragma once

#include "kernels/attention/schedule.h"

namespace warpkiln::kernels {

ScheduleChoice cpu_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                            std::int64_t seq_k);
ScheduleChoice nvidia_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                               std::int64_t seq_k, const Grid& grid);
ScheduleChoice amd_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                            Grid grid);
ScheduleChoice vulkan_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q);

}  // namespace warpkiln::kernels
