#pragma once

#include <optional>

#include "kernels/attention/schedule.h"

namespace warpkiln::kernels {

/// Hopper's schedules for 16-bit tiles of up to 64 rows, whose time goes to reading keys and values. `is_busy` says
/// that the softmax has work beside it that takes registers.
ScheduleChoice hopper_short_schedule(const AttentionProblem& problem, bool is_busy);

/// One with `transposed_dots`, where that is the faster way. It fits in shared memory as it is.
std::optional<ScheduleChoice> transposed_schedule(const AttentionProblem& problem, const target::Target& target,
                                                  std::int64_t rows, const Grid& grid);

}  // namespace warpkiln::kernels
