// The arguments of the attention kernels: declared by the constructor, and passed in the same order by
// `attention_launch`.
#include "kernels/attention/arguments.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/attention/block_map.h"
#include "kernels/attention/sequences.h"
#include "kernels/tickets.h"
#include "numeric/fp8.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using ir::TensorArgument;
using lang::scalar_argument;
using lang::tensor_argument;

static_assert(attention_counters == Tickets::counters);

std::int64_t row_tiles(const AttentionProblem& problem, const AttentionSchedule& schedule,
                       const AttentionOperands& operands) {
  return tiles_in_head(problem, operands, operands.q, schedule.tile_queries());
}

std::int64_t sequences_of(const AttentionProblem& problem, const AttentionOperands& operands) {
  return problem.ragged() ? operands.q_starts.sizes[0] - 1 : operands.q.sizes[0];
}

TensorArgument block_map(const AttentionProblem& problem, const AttentionSchedule& schedule,
                         const AttentionOperands& operands) {
  if (!problem.needs_block_map()) return {};
  return map_argument(operands.scratch, problem, operands,
                      {.packed_heads = schedule.packed_heads,
                       .tiles = row_tiles(problem, schedule, operands),
                       .whole_blocks = most_keys(problem, operands) / schedule.keys});
}

/// The scratch memory holds these one after another. All their elements have 4 bytes.
struct Scratch {
  Scratch(const AttentionProblem& problem, const AttentionSchedule& schedule, const AttentionOperands& operands)
      : map(block_map(problem, schedule, operands)), bytes(4 * dense_elements(map)) {
    if (!schedule.split_keys) return;
    const KeySplit& split = operands.split;
    const std::int64_t tiles = sequences_of(problem, operands) * operands.q.sizes[1] / schedule.packed_heads *
                               (problem.ragged() ? 1 : row_tiles(problem, schedule, operands));
    const std::int64_t rows = split.parts > 1 ? split.queries * schedule.packed_heads : 0;
    for (const auto& [tensor, columns] : {std::pair{&part_outs, tile_width(problem.dim_v)}, {&part_weights, 2}}) {
      *tensor = dense_argument(address_in(operands.scratch, round_up(bytes, 16)), {tiles, split.parts, rows, columns});
      bytes = round_up(bytes, 16) + 4 * dense_elements(*tensor);
    }
  }

  TensorArgument map, part_outs, part_weights;
  std::int64_t bytes;
};

/// How many heads go together at the end: enough work for the long tiles before them to finish, if their keys and
/// values fit in the cache. Without a mask all tiles take equally long.
std::int64_t last_heads(const AttentionProblem& problem, const AttentionSchedule& schedule,
                        const AttentionOperands& operands, std::int64_t tiles, int blocks) {
  if ((!problem.causal && !problem.needs_block_map() && !problem.ragged()) || schedule.packed_heads > 1) return 1;
  constexpr int tiles_for_each_block = 4;         // The mean tile is half the longest, so 2 would only just do.
  constexpr std::int64_t cache_bytes = 32 << 20;  // Of an H100's 50 MB of L2, what keys and values can count on.
  const std::int64_t head_bytes =
      most_keys(problem, operands) * (problem.dim + problem.dim_v) * numeric::bytes(problem.dtype);
  const std::int64_t fit = std::max<std::int64_t>(cache_bytes / std::max<std::int64_t>(head_bytes, 1), 1);
  return std::min({divide_up(std::int64_t{blocks} * tiles_for_each_block, tiles),
                   fit * (operands.q.sizes[1] / operands.k.sizes[1]), operands.q.sizes[0] * operands.q.sizes[1]});
}

}  // namespace

AttentionArguments::AttentionArguments(const AttentionProblem& problem, const AttentionSchedule& schedule)
    : ScoreArguments(problem), schedule(schedule) {
  q = heads_argument(problem.dtype, problem.dim, problem.aligned);
  k = heads_argument(problem.kv_dtype(), problem.dim, problem.aligned);
  v = heads_argument(problem.kv_dtype(), problem.v_column_major ? ir::any_size : problem.dim_v, problem.aligned);
  out = heads_argument(problem.out_dtype, problem.dim_v, problem.aligned);
  lse = heads_argument(DType::f32, ir::any_size, false);
  counters = tensor_argument(DType::i32, {Tickets::counters});
  scale = scalar_argument(DType::f32);
  last_heads = scalar_argument(DType::i32);
  if (numeric::is_fp8(problem.kv_dtype())) gain = scalar_argument(DType::f32);
  if (problem.q_scales) q_scales = array_argument(*problem.q_scales, 2);
  if (problem.k_scales) k_scales = array_argument(*problem.k_scales, 2);
  if (problem.v_scales) v_scales = array_argument(*problem.v_scales, 2);
  declare_scores();
  if (problem.kv_lengths) kv_lengths = array_argument(*problem.kv_lengths, 1);
  if (problem.page_table) page_table = array_argument(*problem.page_table, 2);
  if (problem.needs_block_map()) block_map = array_argument(DType::i32, 4);
  if (!schedule.split_keys) return;
  part_outs = heads_argument(DType::f32, tile_width(problem.dim_v), true);
  part_weights = heads_argument(DType::f32, 2, false);
  usual_parts = scalar_argument(DType::i32);
  least_part_blocks = scalar_argument(DType::i32);
}

AttentionLaunch attention_launch(const AttentionProblem& problem, const AttentionSchedule& schedule,
                                 const AttentionOperands& operands, int cores) {
  const std::int64_t tiles = row_tiles(problem, schedule, operands) * value_splits(problem, schedule);
  const int parts = schedule.split_keys ? operands.split.parts : 1;
  const int most_tickets = parts > 1 && has_part_list(problem, schedule) ? parts + 1 : parts;  // For a tile.
  const std::int64_t jobs = operands.q.sizes[0] * operands.q.sizes[1] / schedule.packed_heads * tiles * most_tickets;
  AttentionLaunch launch{.blocks = Tickets::blocks_for(jobs, cores * schedule.resident_blocks)};
  ArgumentList& list = launch.arguments;
  list.add(operands.q);
  list.add(operands.k);
  if (problem.k_starts) {
    list.add(views_from_each_row(operands.v));
  } else {
    list.add(problem.v_column_major ? transposed(operands.v) : operands.v);
  }
  list.add(problem.ragged() ? views_up_to_each_row(operands.out, problem.out_dtype) : operands.out);
  list.add(problem.ragged() ? views_up_to_each_row(operands.lse, DType::f32) : operands.lse);
  list.add(TensorArgument{operands.counters, {attention_counters}, {1}});
  list.add(operands.scale);
  list.add(last_heads(problem, schedule, operands, tiles, launch.blocks));
  if (numeric::is_fp8(problem.kv_dtype())) list.add(operands.gain);
  if (problem.q_scales) list.add(operands.q_scales);
  if (problem.k_scales) list.add(operands.k_scales);
  if (problem.v_scales) list.add(operands.v_scales);
  add_score_arguments(list, problem, operands);
  if (problem.kv_lengths) list.add(operands.kv_lengths);
  if (problem.page_table) list.add(operands.page_table);
  const Scratch scratch(problem, schedule, operands);
  if (problem.needs_block_map()) {
    const TensorArgument& map = scratch.map;
    check_map_size(map);
    // A row of the map has room for all of a ragged batch's keys, but the mean sequence needs only its share.
    const std::int64_t sequences = problem.k_starts ? std::max<std::int64_t>(sequences_of(problem, operands), 1) : 1;
    launch.map_blocks = static_cast<int>(dense_elements(map) / map.sizes[3] * divide_up(map.sizes[3], sequences));
    list.add(map);
  }
  if (!schedule.split_keys) return launch;
  list.add(scratch.part_outs);
  list.add(scratch.part_weights);
  list.add(std::int64_t{operands.split.usual_parts});
  list.add(std::int64_t{operands.split.least_blocks});
  const auto [rows, columns] = merged_extents(problem, schedule);
  const std::int64_t pieces =
      scratch.part_outs.sizes[0] * divide_up(scratch.part_outs.sizes[2], rows) * divide_up(problem.dim_v, columns);
  require(pieces < 1 << 30, "a call may merge 2^30 pieces, but this one has {}; ask for splits=1", pieces);
  launch.merge_blocks = static_cast<int>(pieces);
  return launch;
}

std::int64_t attention_scratch_bytes(const AttentionProblem& problem, const AttentionSchedule& schedule,
                                     const AttentionOperands& operands) {
  return Scratch(problem, schedule, operands).bytes;
}

std::int64_t most_keys(const AttentionProblem& problem, const AttentionOperands& operands) {
  return operands.k.sizes[2] * (problem.page_table ? operands.page_table.sizes[1] : 1);
}

std::array<int, 2> merged_extents(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  return {std::gcd(schedule.queries, schedule.merge_rows), tile_width(std::min(problem.dim_v, schedule.merge_columns))};
}

}  // namespace warpkiln::kernels
