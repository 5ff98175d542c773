// Tuned on an H100.
#include <algorithm>

#include "kernels/attention_tables.h"
#include "numeric/dtype.h"

namespace warpkiln::kernels {
namespace {

/// An accumulator of more columns would not fit in a thread's registers.
constexpr int most_value_columns = 256;

int columns_of(const AttentionProblem& problem) { return tile_width(std::min(problem.dim_v, most_value_columns)); }

/// Whether the softmax has work beside it that takes registers.
bool is_busy(const AttentionProblem& problem) {
  return problem.changes_scores() || problem.dropout || problem.needs_block_map() || !problem.aligned;
}

ScheduleChoice hopper_schedule(const AttentionProblem& problem, std::int64_t seq_q) {
  const int columns = columns_of(problem);
  const int width = std::max(tile_width(problem.dim), columns);
  AttentionSchedule schedule{.producer_warps = 4, .skew = true, .ping_pong = true};
  if (width > 256) {
    schedule.keys = 32;
    return {schedule, "the queries take most of shared memory"};
  }
  if (columns > 160 || (columns > 128 && is_busy(problem))) {
    schedule.keys = 64;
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
    schedule.join_tiles = true;
    return {schedule, "narrow heads are bound by exponentials, which four warpgroups keep busy"};
  }
  schedule.q_in_registers = true;
  schedule.join_tiles = problem.causal && seq_q <= 2048;
  return {schedule, "queries in registers halve the reads of shared memory in the first dot"};
}

ScheduleChoice ampere_schedule(const AttentionProblem& problem) {
  AttentionSchedule schedule{.keys = 64, .warps = 4, .resident_blocks = 2, .k_depth = 1, .v_depth = 1};
  if (columns_of(problem) <= 128 && !is_busy(problem))
    return {schedule, "32 rows a warp halve the reads of shared memory"};
  schedule.queries = 64;
  return {schedule, "there are registers for 16 rows a warp"};
}

ScheduleChoice single_precision_schedule() {
  return {{.queries = 64, .keys = 32, .warps = 4, .k_depth = 1, .v_depth = 1, .fast_loop = false},
          "f32 has no matrix instruction, so small tiles go through plain multiply-adds"};
}

int shared_bytes(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  constexpr int barriers_and_lists = 2048;
  const int columns = columns_of(problem);
  const int scores = schedule.queries * schedule.keys;
  const int elements =
      (schedule.q_depth * schedule.queries + schedule.k_depth * schedule.keys) * tile_width(problem.dim) +
      schedule.v_depth * schedule.keys * columns + (schedule.staged_output ? schedule.queries * columns : 0) +
      (problem.dtype == DType::f32 ? scores : 0);
  const int bias = problem.bias ? schedule.bias_depth * scores * numeric::bytes(problem.bias->dtype) : 0;
  return elements * numeric::bytes(problem.dtype) + bias + barriers_and_lists;
}

/// Gives up what matters least until the schedule fits in shared memory.
void shrink_to_fit(const AttentionProblem& problem, const target::Target& target, AttentionSchedule& schedule) {
  const int fewest_queries = schedule.producer_warps > 0 ? 64 : 16;
  while (shared_bytes(problem, schedule) > target.shared_bytes) {
    if (schedule.staged_output) {
      schedule.staged_output = false;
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

ScheduleChoice gpu_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                            std::int64_t /*seq_k*/) {
  const bool hopper = target.matrix_unit == target::MatrixUnit::warpgroup;
  ScheduleChoice choice = problem.dtype == DType::f32
                              ? single_precision_schedule()
                              : (hopper ? hopper_schedule(problem, seq_q) : ampere_schedule(problem));
  if (problem.dim_v > most_value_columns) choice.schedule.value_columns = most_value_columns;
  // These may hide whole blocks with -inf, and then most tiles would run twice.
  if (problem.bias || problem.score_mod != nullptr) choice.schedule.fast_loop = false;
  shrink_to_fit(problem, target, choice.schedule);
  return choice;
}

}  // namespace warpkiln::kernels
