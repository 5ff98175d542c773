#include "kernels/attention/short_table.h"

#include <algorithm>

#include "numeric/dtype.h"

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

std::optional<ScheduleChoice> transposed_schedule(const AttentionProblem& problem, const target::Target& target,
                                                  std::int64_t rows) {
  if (target.matrix_unit != target::MatrixUnit::warpgroup || numeric::bits(problem.dtype) != 16 || rows > 64 ||
      !problem.aligned || problem.v_column_major || tile_width(problem.dim_v) < 64) {
    return std::nullopt;
  }
  AttentionSchedule schedule{.queries = rows <= 8 ? 8 : (rows <= 16 ? 16 : 32),
                             .keys = 64,
                             .warps = 4,
                             .producer_warps = 4,
                             .fast_loop = false,
                             .column_step = 64,
                             .transposed_dots = true};
  const int width = std::max(problem.dim, problem.dim_v);
  if (problem.fp8_cache) {
    if (width > 256) return std::nullopt;
    if (width <= 128) schedule.resident_blocks = 2;
    schedule.k_depth = schedule.v_depth = 4;
    return {{schedule, "keys and values are widened in registers, from where the dots take them"}};
  }
  if (!problem.v_in_k || width <= 256) return std::nullopt;
  schedule.v_depth = 0;
  schedule.queries = std::min(schedule.queries, 16);
  return {{schedule, "both dots read one tile of the cache, and one warpgroup holds all columns of the output"}};
}

}  // namespace warpkiln::kernels
