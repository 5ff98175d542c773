#include "kernels/attention/short_table.h"

#include <algorithm>

#include "numeric/dtype.h"

namespace warpkiln::kernels {
namespace {

/// For each multiprocessor.
constexpr std::int64_t keys_of_a_small_call = 512;

/// Slots of 16 KiB. With smaller ones the warps meet too often, and larger ones take longer to drain at the end.
int keys_in_a_slot(int width, int element_bytes) {
  return std::max(16384 / (round_up(width, 64) * element_bytes) / 64 * 64, 64);
}

}  // namespace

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
                                                  std::int64_t rows, const Grid& grid) {
  if (target.matrix_unit != target::MatrixUnit::warpgroup || numeric::bits(problem.dtype) != 16 || rows > 64 ||
      !problem.aligned || problem.v_column_major || tile_width(problem.dim_v) < 64) {
    return std::nullopt;
  }
  // With more than one query for each sequence, some of a ragged batch may have many.
  if (problem.ragged() && rows > grid.group) rows = 64;
  AttentionSchedule schedule{.queries = rows <= 8 ? 8 : (rows <= 16 ? 16 : 32),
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
  // A second block hides the first one's work, but would halve the few keys of a small call once more.
  const std::int64_t kv_heads = std::max<std::int64_t>(grid.heads / std::max<std::int64_t>(grid.group, 1), 1);
  const bool is_small = !grid.batch_invariant && grid.most_keys <= keys_of_a_small_call * grid.cores / kv_heads;
  const int busy_blocks = width <= 128 && !is_small ? 2 : 1;
  if (problem.fp8_cache) {
    schedule.resident_blocks = busy_blocks;
    if (schedule.queries <= 16) schedule.keys = keys_in_a_slot(width, 1);
    return {{schedule, "keys and values are widened in registers, from where the dots take them"}};
  }
  if (rows > 16) return std::nullopt;
  schedule.skew = true;
  schedule.keys = keys_in_a_slot(width, 2);
  if (problem.finds_values()) schedule.resident_blocks = busy_blocks;
  if (width <= 128 && schedule.resident_blocks == 1) schedule.k_depth = schedule.v_depth = 4;
  if (problem.knows_its_keys()) schedule.prefetch_keys = schedule.keys;
  return {{schedule, "the keys fill the matrix unit's rows, and the softmax has only the few that are real"}};
}

}  // namespace warpkiln::kernels
