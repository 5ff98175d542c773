// Tuned on an H100.
#include <algorithm>

#include "kernels/attention/sharing.h"
#include "kernels/attention/short_table.h"
#include "kernels/attention/tables.h"
#include "numeric/dtype.h"
#include "numeric/fp8.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

/// An accumulator of more columns would not fit in a thread's registers.
constexpr int most_value_columns = 256;

int columns_of(const AttentionProblem& problem) { return tile_width(std::min(problem.dim_v, most_value_columns)); }

/// Whether the softmax has work beside it that takes registers. On Hopper a soft cap takes none.
bool is_busy(const AttentionProblem& problem) {
  return problem.biases_scores() || problem.dropout || problem.needs_block_map() || !problem.aligned ||
         problem.finds_values() || problem.fp8_cache;
}

constexpr int warpgroup_rows = 64;

ScheduleChoice hopper_schedule(const AttentionProblem& problem, std::int64_t seq_q) {
  if (seq_q <= warpgroup_rows) return hopper_short_schedule(problem, is_busy(problem));
  const int columns = columns_of(problem);
  const int width = std::max(tile_width(problem.dim), columns);
  AttentionSchedule schedule{.producer_warps = 4, .skew = true, .ping_pong = true};
  schedule.fuse_scale = !is_busy(problem);
  // The rings may run dry while the producer draws, above all if it must search for the sequence. But an early draw
  // balances the blocks less well, which among a dense batch's tiles of unequal length costs as much as it saves.
  schedule.draw_ahead =
      !is_busy(problem) && width <= 128 && (problem.ragged() || !problem.causal || problem.left_window);
  if (width > 256) {
    schedule.keys = 32;
    return {schedule, "the queries take most of shared memory"};
  }
  if (columns > 160 || (columns > 128 && is_busy(problem))) {
    schedule.keys = 64;
    schedule.staged_output = problem.dim_v == most_value_columns && !is_busy(problem);
    return {schedule, "a wide accumulator leaves registers for 64 keys"};
  }
  schedule.staged_output = true;
  if (problem.bias && problem.bias->aligned && problem.bias->per_query && problem.blocks_are_aligned()) {
    schedule.bias_depth = 2;
    return {schedule, "the bias is as large as the keys and values, so it has a ring too"};
  }
  if (columns > 64 && ((problem.bias && problem.bias->per_query) || (problem.mask && problem.mask->per_query))) {
    schedule.keys = 96;
    return {schedule, "a bias or mask that comes through registers leaves room for 96 keys"};
  }
  if (is_busy(problem) || width > 128)
    return {schedule, "the queries stay in shared memory, to leave registers for the rest"};
  if (width <= 64 && seq_q > 128) {
    schedule.queries = 256;
    schedule.warps = 16;
    schedule.keys = 64;
    schedule.q_depth = 2;
    schedule.k_depth = schedule.v_depth = 4;
    schedule.join_tiles = schedule.early_start = true;
    return {schedule, "narrow heads are bound by exponentials, which four warpgroups keep busy"};
  }
  schedule.q_in_registers = true;
  schedule.join_tiles = problem.causal && seq_q <= 2048;
  return {schedule, "queries in registers halve the reads of shared memory in the first dot"};
}

/// For rows that start in the middle of a sector. TMA is slow on each of their panels, and then outlasts the dots.
void spare_the_copy_engine(const AttentionProblem& problem, Grid::MidSector mid_sector, bool will_split,
                           ScheduleChoice& choice) {
  AttentionSchedule& schedule = choice.schedule;
  const int width = std::max(key_columns(problem, schedule), value_columns(problem, schedule));
  if (mid_sector == Grid::MidSector::none || !problem.aligned || width <= 64) return;
  AttentionSchedule shifted = schedule;
  shifted.staged_output = false;  // TMA stores take no negative column.
  shifted.shift_odd_heads = true;
  if (mid_sector == Grid::MidSector::odd_heads && !will_split && can_shift_heads(problem, shifted)) {
    choice = {shifted, "odd heads start in the middle of a sector, where TMA is slow, so their tiles start before it"};
  } else if (width % 64 != 0 && width <= 160 && !is_busy(problem)) {
    schedule.queries = 192;
    schedule.warps = 12;
    schedule.keys = width <= 96 ? 96 : 64;
    schedule.q_in_registers = false;
    choice.reason = "TMA is slow on rows that start in the middle of a sector, so three warpgroups share them";
  } else if (width > 192) {
    schedule.column_step = 64;
    choice.reason = "TMA is slow on rows that start in the middle of a sector, so they come in few, wide panels";
  }
}

/// Up to here Hopper's short sums hold the bound on unit normal inputs without help.
constexpr std::int64_t most_unsettled_keys = 16384;
/// Over this many, values of one sign lose about 2%.
constexpr int settled_keys = 1024;

ScheduleChoice hopper_fp8_schedule(const AttentionProblem& problem, std::int64_t seq_q, std::int64_t seq_k) {
  if (std::min(problem.dim, problem.dim_v) < 16) {
    return {{.keys = 64, .producer_warps = 4},
            "in so small a head the roundings of e4m3 weights would not average out, so it is widened"};
  }
  // Deep rings give the producers time to transpose the values.
  AttentionSchedule schedule{.producer_warps = 4, .k_depth = 4, .v_depth = 3, .skew = true};
  schedule.ping_pong = is_busy(problem);
  schedule.fp8_dots = true;
  const int columns = columns_of(problem);
  const int width = std::max(columns, problem.dim);
  // In a ragged batch the length is only a mean.
  if (columns > 128 && seq_k <= most_unsettled_keys && !problem.ragged()) {
    schedule.keys = is_busy(problem) ? 64 : 96;
    schedule.k_depth = 3;
    schedule.v_depth = 2;
    return {schedule, "a wide accumulator leaves registers for few keys, and none to settle its sums in"};
  }
  std::string_view reason = "the settled sums take the registers that the queries would";
  if (columns > 128) schedule.value_columns = tile_width(divide_up(problem.dim_v, divide_up(problem.dim_v, 128)));
  schedule.settle_keys = settled_keys;
  schedule.staged_output = true;
  if (columns > 64 && is_busy(problem)) {
    schedule.keys = 64;
    reason = "the settled sums and the work beside the softmax leave registers for 64 keys";
  } else if (width <= 64 && !is_busy(problem) && seq_q > 128) {
    schedule.queries = 256;
    schedule.warps = 16;
    schedule.keys = 64;
    schedule.q_depth = 2;
    schedule.k_depth = schedule.v_depth = 6;
    schedule.join_tiles = schedule.shelve_sums = true;
    reason = "narrow heads are bound by exponentials, which four warpgroups keep busy";
  } else if (width <= 128 && !is_busy(problem) && seq_q >= 2048) {
    schedule.queries = 192;
    schedule.warps = 12;
    schedule.keys = 96;
    schedule.k_depth = 3;
    schedule.v_depth = 2;
    schedule.staged_output = false;
    schedule.shelve_sums = true;
    reason = "with the settled sums in shared memory, there are registers for three warpgroups";
  }
  return {schedule, reason};
}

ScheduleChoice ampere_schedule(const AttentionProblem& problem, std::int64_t seq_q) {
  if (seq_q <= 16 && std::max(problem.dim, problem.dim_v) <= 128 && !numeric::is_fp8(problem.kv_dtype())) {
    return {{.queries = 16, .keys = 32, .warps = 1, .resident_blocks = 4, .fast_loop = false},
            "one warp has all the rows, so many small blocks share a multiprocessor"};
  }
  AttentionSchedule schedule{.keys = 64, .warps = 4, .resident_blocks = 2, .k_depth = 1, .v_depth = 1};
  if (columns_of(problem) <= 128 && !is_busy(problem) && !problem.softcap && !numeric::is_fp8(problem.dtype))
    return {schedule, "32 rows a warp halve the reads of shared memory"};
  schedule.queries = 64;
  return {schedule, "there are registers for 16 rows a warp"};
}

ScheduleChoice single_precision_schedule() {
  return {{.queries = 64, .keys = 32, .warps = 4, .k_depth = 1, .v_depth = 1, .fast_loop = false},
          "f32 has no matrix instruction, so small tiles go through plain multiply-adds"};
}

/// Of fp8 keys and values, widened. Dots that run in the background share no buffers, and the step is built three times
/// for each pace, with one more second dot at the end.
int widened_bytes(const AttentionSchedule& schedule, int dim, int columns) {
  const int paces = schedule.fast_loop ? 2 : 1;
  if (schedule.producer_warps == 0) return 2 * schedule.keys * (dim + columns);
  return paces * 2 * schedule.keys * (3 * dim + (schedule.skew ? 4 : 3) * columns);
}

int fp8_shared_bytes(const AttentionProblem& problem, const AttentionSchedule& schedule, int columns) {
  const int dim = key_columns(problem, schedule);
  const int values = schedule.v_depth * schedule.keys * columns;
  const int rings = (schedule.q_depth * schedule.queries + schedule.k_depth * schedule.keys) * dim + values;
  const int transposed = problem.v_column_major ? 0 : values;
  return rings + (schedule.fp8_dots ? transposed : widened_bytes(schedule, dim, columns)) +
         ((schedule.staged_output ? 2 : 0) + (schedule.shelve_sums ? 4 : 0)) * schedule.queries * columns;
}

int shared_bytes(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  constexpr int barriers_and_lists = 2048;
  const int columns = value_columns(problem, schedule);
  const int scores = schedule.queries * schedule.keys;
  if (numeric::is_fp8(problem.dtype)) return fp8_shared_bytes(problem, schedule, columns) + barriers_and_lists;
  const int dim = key_columns(problem, schedule);
  const int elements = schedule.q_depth * schedule.queries * dim +
                       (schedule.staged_output ? schedule.queries * staged_columns(problem, schedule) : 0) +
                       (problem.dtype == DType::f32 ? scores : 0);
  const int cache =
      (schedule.k_depth * dim + schedule.v_depth * columns) * schedule.keys * numeric::bytes(problem.kv_dtype()) +
      (problem.fp8_cache ? widened_bytes(schedule, dim, columns) : 0);
  const int bias = problem.bias ? schedule.bias_depth * scores * numeric::bytes(problem.bias->dtype) : 0;
  return elements * numeric::bytes(problem.dtype) + cache + bias + barriers_and_lists;
}

/// Gives up what matters least until the schedule fits in shared memory.
void shrink_to_fit(const AttentionProblem& problem, const target::Target& target, AttentionSchedule& schedule) {
  const int fewest_queries = schedule.producer_warps > 0 ? 64 : 16;
  while (shared_bytes(problem, schedule) > target.shared_bytes) {
    if (schedule.staged_output) {
      schedule.staged_output = false;
    } else if (schedule.fp8_dots && schedule.k_depth > 2) {
      schedule.k_depth = schedule.v_depth = 2;
    } else if (schedule.keys > 32) {
      schedule.keys = schedule.keys > 64 ? schedule.keys - 32 : 32;
    } else if (schedule.queries > fewest_queries) {
      schedule.queries /= 2;
      schedule.warps = std::min(schedule.warps, schedule.queries / 16);
    } else {
      schedule.keys = 16;
      return;
    }
  }
}

}  // namespace

ScheduleChoice nvidia_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                               std::int64_t seq_k, const Grid& grid) {
  const bool hopper = target.matrix_unit == target::MatrixUnit::warpgroup;
  ScheduleChoice choice = [&] {
    if (problem.dtype == DType::f32) return single_precision_schedule();
    if (!hopper) return ampere_schedule(problem, seq_q);
    return numeric::is_fp8(problem.dtype) ? hopper_fp8_schedule(problem, seq_q, seq_k)
                                          : hopper_schedule(problem, seq_q);
  }();
  if (problem.dim_v > most_value_columns && choice.schedule.value_columns == 0)
    choice.schedule.value_columns = most_value_columns;
  // An odd number of 16 columns would make panels of 32 bytes, which TMA fills slowly.
  if (hopper && numeric::bits(problem.dtype) == 16) {
    choice.schedule.column_step = 32;
    const bool will_split = should_split(problem, choice.schedule, target, seq_q, grid);
    if (seq_q > warpgroup_rows) spare_the_copy_engine(problem, grid.mid_sector, will_split, choice);
  }
  if (problem.may_hide_by_score()) choice.schedule.fast_loop = false;
  if (problem.fp8_cache) choice.schedule.fast_loop = false;  // It would double the buffers for widening.
  shrink_to_fit(problem, target, choice.schedule);
  return choice;
}

}  // namespace warpkiln::kernels
