#pragma once

#include "kernels/attention/attention.h"
#include "kernels/formula/formula.h"
#include "lang/kernel.h"

namespace warpkiln::kernels {

/// Each word of a block map covers this many blocks: a bit each for those partly hidden, then one for those wholly
/// seen.
inline constexpr int blocks_in_word = 16;

/// The arguments that say where queries stand, what they see and what becomes of their scores. The backward pass has
/// them too. What the problem lacks stays undefined.
struct ScoreArguments {
  explicit ScoreArguments(const AttentionProblem& problem) : problem(problem) {}
  /// Makes them the kernel's next arguments, which `add_score_arguments` passes.
  void declare_scores();

  const AttentionProblem& problem;
  lang::Value diagonal, from_the_end, left, right, sink_tokens;
  lang::GlobalTensor q_offsets, q_starts, k_starts;
  lang::Value softcap;
  lang::GlobalTensor alibi_slopes, sink_logits, bias, mask;
  Formula::Function score_mod, mask_mod;
  lang::Value least_kept, dropout_gain, seed;
  lang::GlobalTensor seed_array;
};

void add_score_arguments(ArgumentList& list, const AttentionProblem& problem, const AttentionOperands& operands);

/// The forward kernels' side of `AttentionOperands`. Constructing it declares the arguments. With `k_starts`, v is
/// `views_from_each_row`. With `q_starts`, out and the LSE are `views_up_to_each_row`.
struct AttentionArguments : ScoreArguments {
  AttentionArguments(const AttentionProblem& problem, const AttentionSchedule& schedule);

  const AttentionSchedule& schedule;
  lang::GlobalTensor q, k, v, out, lse;
  lang::GlobalTensor counters;
  lang::Value scale, last_heads, gain;
  lang::GlobalTensor q_scales, k_scales, v_scales;
  lang::GlobalTensor kv_lengths, page_table;
  lang::GlobalTensor block_map;  ///< [batch*, heads*, tiles, words]
  /// Where split jobs leave their parts: [tiles, parts, rows, dim_v], and with 2 columns a `Merge::Part`'s top and
  /// mass.
  lang::GlobalTensor part_outs, part_weights;
  lang::Value least_part_blocks;
};

/// Declares a [batch, heads, length, dim] argument. `aligned` is as in `AttentionProblem`.
lang::GlobalTensor heads_argument(DType dtype, int dim, bool aligned);
/// With its last two of four axes swapped.
ir::TensorArgument transposed(ir::TensorArgument tensor);
/// The batch and heads of a block map, which is shared over the axes that nothing in the mask depends on.
std::array<std::int64_t, 2> mask_planes(const AttentionProblem& problem, const AttentionOperands& operands);

/// The columns of a tile of queries or keys.
int key_columns(const AttentionProblem& problem, const AttentionSchedule& schedule);
/// The columns of the output that one tile covers, and how many tiles it takes to cover them all.
int value_columns(const AttentionProblem& problem, const AttentionSchedule& schedule);
int value_splits(const AttentionProblem& problem, const AttentionSchedule& schedule);

/// The rows and columns of the output that one block of `merge_parts_kernel` covers.
std::array<int, 2> merged_extents(const AttentionProblem& problem, const AttentionSchedule& schedule);

/// An index on an axis whose one element, if it has no more, serves every index.
lang::Value spread(const lang::GlobalTensor& tensor, int axis, const lang::Value& index);
/// One element of a small array, or a tile of them if an index is a tile. Each index is spread.
lang::Value element_of(const lang::GlobalTensor& tensor, const std::vector<lang::Value>& indices);

}  // namespace warpkiln::kernels
