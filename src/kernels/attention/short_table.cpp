#include "kernels/attention/short_table.h"

#include <algorithm>

#include "numeric/dtype.h"

namespace warpkiln::kernels {
namespace {

/// Whether each multiprocessor has so few keys that the time goes to starting and ending.
bool is_small(const Grid& grid) {
  constexpr std::int64_t keys_for_each = 512;
  const std::int64_t kv_heads = std::max<std::int64_t>(grid.heads / std::max<std::int64_t>(grid.group, 1), 1);
  return !grid.batch_invariant && grid.most_keys <= keys_for_each * grid.cores / kv_heads;
}

/// A slot has 16 KiB. With fewer keys the warps meet too often, and more take longer to drain at the end.
int keys_in_a_slot(int width, int element_bytes) {
  return std::max(16384 / (round_up(width, 64) * element_bytes) / 64 * 64, 64);
}

}  // namespace

/// Time goes to memory, so a fast loop would only be more to compile.
ScheduleChoice hopper_short_schedule(const AttentionProblem& problem, bool is_busy) {
  AttentionSchedule schedule{.queries = 64, .keys = 64, .warps = 4, .producer_warps = 4, .skew = true};
  schedule.fast_loop = false;
  if (std::max(problem.dim, problem.dim_v) > 128 || problem.fp8_cache)
    return {schedule, "one warpgroup has all the rows"};
  schedule.resident_blocks = 2;
  if (std::max(problem.dim, problem.dim_v) <= 64 && !is_busy) schedule.keys = 128;
  return {schedule, "one warpgroup has all the rows, and a second block reads while the first waits"};
}

std::optional<ScheduleChoice> transposed_schedule(const AttentionProblem& problem, const target::Target& target,
                                                  std::int64_t rows, const Grid& grid) {
  if (target.matrix_unit != target::MatrixUnit::warpgroup || numeric::bits(problem.dtype) != 16 || rows > 64 ||
      !problem.aligned || problem.v_column_major || tile_width(problem.dim_v) < 64) {
    return std::nullopt;
  }
  // With more than one query for each sequence, some of a ragged batch may have many.
  const bool may_hold_a_prompt = problem.ragged() && rows > grid.group;
  const bool is_tall = may_hold_a_prompt || rows > 16;
  AttentionSchedule schedule{.queries = is_tall ? 32 : (rows <= 8 ? 8 : 16),
                             .keys = 64,
                             .warps = 4,
                             .producer_warps = 4,
                             .q_depth = 2,
                             .fast_loop = false,
                             .column_step = 64,
                             .transposed_dots = true,
                             .early_start = true};
  schedule.sum_columns = 256 / schedule.queries;  // Two for each of the lanes that share a row.
  const int width = std::max(problem.dim, problem.dim_v);
  if (width > 256) {
    if (!problem.v_in_k || problem.fp8_cache) return std::nullopt;
    schedule.q_depth = 1;
    schedule.v_depth = 0;
    return {{schedule, "both dots read one tile of the cache, and one warpgroup holds all columns of the output"}};
  }
  // Beside a second block a small call would be cut into twice as many parts.
  const bool suits_two_blocks = width <= 128 && !is_small(grid);
  if (problem.fp8_cache) {
    if (suits_two_blocks) schedule.resident_blocks = 2;
    if (!is_tall) schedule.keys = keys_in_a_slot(width, 1);
    if (!is_tall && width <= 128 && is_small(grid)) schedule.prefetch_keys = schedule.keys;
    return {{schedule, "keys and values are widened in registers, from where the dots take them"}};
  }
  if (is_tall) return std::nullopt;
  schedule.skew = true;
  schedule.keys = keys_in_a_slot(width, 2);
  if (suits_two_blocks && problem.finds_values()) {
    schedule.resident_blocks = 2;
    return {{schedule, "the keys fill the matrix unit's rows, and a second block reads while the first finds pages"}};
  }
  if (width <= 128 && (is_small(grid) || grid.batch_invariant)) {
    schedule.prefetch_keys = 2 * schedule.keys;  // More would hold up the merge that is still running.
    if (problem.page_table && schedule.keys < 128) {
      schedule.keys = 128;
      return {
          {schedule, "the keys fill the matrix unit's rows, in few steps, since each waits for its pages' numbers"}};
    }
    schedule.k_depth = schedule.v_depth = 4;
    return {{schedule, "the keys fill the matrix unit's rows, in short steps of which many load at once"}};
  }
  if (width <= 128) schedule.keys = 128;
  return {{schedule, "the keys fill the matrix unit's rows, and the softmax has only the few that are real"}};
}

}  // namespace warpkiln::kernels
