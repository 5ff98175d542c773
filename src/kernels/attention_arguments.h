#pragma once

#include "kernels/attention_schedule.h"
#include "kernels/formula.h"
#include "lang/kernel.h"

namespace warpkiln::kernels {

/// The rows of one sequence in a tensor: the `length` before `end`.
struct Rows {
  lang::Value batch, end, length;
};

/// q, k, v, out or the LSE.
///
/// Loads and stores stop only at a tensor's own edges, yet in a packed tensor the rows past a sequence's end are
/// another's. So such a tensor is viewed with one more axis, [batch, last, head, row, dim], whose rows are those up
/// to row `last`. Then every sequence ends at the edge.
struct HeadsTensor {
  lang::Tensor tensor;
  bool by_end = false;

  [[nodiscard]] lang::Value heads() const { return tensor.size(by_end ? 2 : 1); }
  [[nodiscard]] lang::Value rows() const { return tensor.size(by_end ? 3 : 2); }
  [[nodiscard]] std::vector<lang::Value> at(const Rows& sequence, const lang::Value& head, const lang::Value& row,
                                            const lang::Value& column) const;
};

/// Each word of a block map covers this many blocks: a bit each for those partly hidden, then one for those wholly
/// seen.
inline constexpr int blocks_in_word = 16;

/// The kernels' side of `AttentionOperands`. Constructing it declares the arguments; what the problem lacks stays
/// undefined.
struct AttentionArguments {
  AttentionArguments(const AttentionProblem& problem, const AttentionSchedule& schedule);

  const AttentionProblem& problem;
  const AttentionSchedule& schedule;
  HeadsTensor q, k, v, out, lse;
  lang::Tensor counters;
  lang::Value scale, last_heads;
  lang::Value diagonal, from_the_end, left, right, sink_tokens;
  lang::Tensor q_offsets, q_starts, k_starts;
  lang::Value softcap;
  lang::Tensor alibi_slopes, sink_logits, bias, mask;
  Formula::Function score_mod, mask_mod;
  lang::Value least_kept, dropout_gain, seed;
  lang::Tensor seed_array;
  lang::Tensor block_map;  ///< [batch*, heads*, tiles, words]
};

/// The columns of the output that one tile covers, and how many tiles it takes to cover them all.
int value_columns(const AttentionProblem& problem, const AttentionSchedule& schedule);
int value_splits(const AttentionProblem& problem, const AttentionSchedule& schedule);

/// An index on an axis whose one element, if it has no more, serves every index.
lang::Value spread(const lang::Tensor& tensor, int axis, const lang::Value& index);
/// One element of a small array. Each index is spread.
lang::Value element_of(const lang::Tensor& tensor, const std::vector<lang::Value>& indices);

}  // namespace warpkiln::kernels
