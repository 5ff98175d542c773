#include "kernels/attention/short_table.h"

#include <algorithm>

namespace warpkiln::kernels {

/// Time goes to memory, so a fast loop would only be more to compile.
ScheduleChoice hopper_short_schedule(const AttentionProblem& problem, std::int64_t /*rows*/) {
  AttentionSchedule schedule{.queries = 64, .keys = 64, .warps = 4, .producer_warps = 4, .skew = true};
  schedule.fast_loop = false;
  if (std::max(problem.dim, problem.dim_v) > 128 || problem.fp8_cache)
    return {schedule, "one warpgroup has all the rows"};
  schedule.resident_blocks = 2;
  const bool is_busy = problem.changes_scores() || problem.dropout || problem.needs_block_map() || !problem.aligned ||
                       problem.finds_values();
  if (std::max(problem.dim, problem.dim_v) <= 64 && !is_busy) schedule.keys = 128;
  return {schedule, "one warpgroup has all the rows, and a second block reads while the first waits"};
}

}  // namespace warpkiln::kernels
