#include "kernels/attention/schedule.h"

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/attention/sharing.h"
#include "kernels/attention/short_table.h"
#include "kernels/attention/tables.h"
#include "kernels/schedule_text.h"
#include "numeric/dtype.h"
#include "target/fp8_operands.h"

namespace warpkiln::kernels {
namespace {

using Field = ScheduleField<AttentionSchedule>;

constexpr std::array fields{
    Field{"queries", &AttentionSchedule::queries, 1, 1024},
    Field{"keys", &AttentionSchedule::keys, 1, 1024},
    Field{"warps", &AttentionSchedule::warps, 1, 32},
    Field{"producer_warps", &AttentionSchedule::producer_warps, 0, 4},
    Field{"resident_blocks", &AttentionSchedule::resident_blocks, 1, 16},
    Field{"q_depth", &AttentionSchedule::q_depth, 0, 16},
    Field{"k_depth", &AttentionSchedule::k_depth, 1, 16},
    Field{"v_depth", &AttentionSchedule::v_depth, 0, 16},
    Field{"sum_columns", &AttentionSchedule::sum_columns, 1, 32},
    Field{"q_in_registers", &AttentionSchedule::q_in_registers},
    Field{"skew", &AttentionSchedule::skew},
    Field{"join_tiles", &AttentionSchedule::join_tiles},
    Field{"ping_pong", &AttentionSchedule::ping_pong},
    Field{"staged_output", &AttentionSchedule::staged_output},
    Field{"fast_loop", &AttentionSchedule::fast_loop},
    Field{"fuse_scale", &AttentionSchedule::fuse_scale},
    Field{"draw_ahead", &AttentionSchedule::draw_ahead},
    Field{"value_columns", &AttentionSchedule::value_columns, 0, 512},
    Field{"column_step", &AttentionSchedule::column_step, 16, 64},
    Field{"bias_depth", &AttentionSchedule::bias_depth, 0, 16},
    Field{"shift_odd_heads", &AttentionSchedule::shift_odd_heads},
    Field{"copy_together", &AttentionSchedule::copy_together},
    Field{"share_slots", &AttentionSchedule::share_slots},
    Field{"read_ahead", &AttentionSchedule::read_ahead, 0, 8},
    Field{"read_slices", &AttentionSchedule::read_slices},
    Field{"preread", &AttentionSchedule::preread},
    Field{"fp8_dots", &AttentionSchedule::fp8_dots},
    Field{"settle_keys", &AttentionSchedule::settle_keys, 0, 1 << 20},
    Field{"shelve_sums", &AttentionSchedule::shelve_sums},
    Field{"packed_heads", &AttentionSchedule::packed_heads, 1, 1024},
    Field{"split_keys", &AttentionSchedule::split_keys},
    Field{"list_parts", &AttentionSchedule::list_parts},
    Field{"transposed_dots", &AttentionSchedule::transposed_dots},
    Field{"early_start", &AttentionSchedule::early_start},
    Field{"prefetch_keys", &AttentionSchedule::prefetch_keys, 0, 1024},
    Field{"merge_rows", &AttentionSchedule::merge_rows, 1, 16},
    Field{"merge_columns", &AttentionSchedule::merge_columns, 1, 512},
};

/// A GPU's tile of packed heads is its shortest, which leaves its loaders registers to find the rows with.
constexpr int most_packed_rows = 64;

// What an invariant ragged batch is tiled for. Over a cache that is few enough to pack heads, yet allows for a prompt.
constexpr int usual_prompt_queries = 1024;
constexpr int usual_cached_queries = 8;

ScheduleChoice from_the_table(const AttentionProblem& problem, const target::Target& target, std::int64_t rows,
                              std::int64_t seq_k, const Grid& grid) {
  if (target.vulkan != nullptr) return vulkan_schedule(problem, target, rows);
  if (!target.is_gpu()) return cpu_schedule(problem, target, rows, seq_k);
  if (target.matrix_unit == target::MatrixUnit::wave) return amd_schedule(problem, target, rows, grid);
  if (const auto choice = transposed_schedule(problem, target, rows, grid)) return *choice;
  return nvidia_schedule(problem, target, rows, seq_k, grid);
}

/// A bias or mask is as large as the longest sequence needs, so the rest of the batch has a say in its kind.
AttentionProblem with_any_score_tensors(AttentionProblem problem) {
  if (problem.bias) problem.bias = ScoreTensor{.dtype = problem.bias->dtype};
  if (problem.mask) problem.mask = ScoreTensor{.dtype = problem.mask->dtype};
  return problem;
}

}  // namespace

int key_columns(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  return schedule.fp8_dots ? round_up(problem.dim, target::fp8_contraction)
                           : padded_width(problem.dim, schedule.column_step);
}

int value_columns(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  if (schedule.v_depth == 0) return key_columns(problem, schedule);  // Stores drop those past the values.
  return padded_width(schedule.value_columns > 0 ? std::min(schedule.value_columns, problem.dim_v) : problem.dim_v,
                      schedule.column_step);
}

int value_splits(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  return divide_up(problem.dim_v, value_columns(problem, schedule));
}

int staged_columns(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  const int columns = value_columns(problem, schedule);
  return columns == 256 ? 128 : columns;  // The rings of so wide a head leave room for half.
}

bool can_shift_heads(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  const auto has_room = [](int dim) { return dim % (2 * half_sector) == half_sector; };
  return has_room(problem.dim) && has_room(problem.dim_v) && numeric::bits(problem.kv_dtype()) == 16 &&
         !problem.v_column_major && !problem.finds_values() && value_splits(problem, schedule) == 1 &&
         !schedule.split_keys && !schedule.staged_output && schedule.v_depth > 0;
}

bool has_part_list(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  return schedule.split_keys && schedule.list_parts && problem.kv_lengths;
}

ScheduleChoice choose_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                               std::int64_t seq_k, Grid grid) {
  const Grid whole = grid;
  if (grid.batch_invariant) {
    // Whatever the other sequences or the strides have a say in gives way to a constant.
    grid.mid_sector = Grid::MidSector::none;
    grid.heads = Grid().heads;
    seq_k = std::numeric_limits<int>::max();
    if (problem.ragged()) seq_q = problem.k_starts ? usual_prompt_queries : usual_cached_queries;
  }
  const int packed = heads_to_pack(seq_q, grid, most_packed_rows);
  const std::int64_t rows =
      packed > 1 && target.is_gpu() ? std::min<std::int64_t>(seq_q * packed, most_packed_rows) : seq_q * packed;
  ScheduleChoice choice =
      from_the_table(grid.batch_invariant ? with_any_score_tensors(problem) : problem, target, rows, seq_k, grid);
  AttentionSchedule& schedule = choice.schedule;
  if (packed > 1) schedule.packed_heads = heads_to_pack(seq_q, grid, std::min(schedule.queries, most_packed_rows));
  schedule.split_keys = should_split(problem, schedule, target, seq_q, grid);
  if (schedule.split_keys) {
    schedule.fast_loop = schedule.join_tiles = schedule.draw_ahead = false;
    schedule.list_parts = should_list_parts(problem, schedule, target, seq_q, whole);
    size_merge(schedule, problem, target, seq_q, whole);
  }
  // A ragged tile's spare rows hold the next sequence's queries, and in the fast loop one row can rescale the others.
  if (grid.batch_invariant && problem.ragged()) schedule.fast_loop = schedule.join_tiles = false;
  return choice;
}

std::string describe(const AttentionSchedule& schedule) { return describe_fields(fields, schedule); }

AttentionSchedule amend(AttentionSchedule schedule, std::string_view text) {
  return amend_fields(fields, schedule, text);
}

}  // namespace warpkiln::kernels
