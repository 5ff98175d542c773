#pragma once

#include "kernels/attention_schedule.h"
#include "kernels/formula.h"
#include "lang/kernel.h"

namespace warpkiln::kernels {

/// Each word of a block map covers this many blocks: a bit each for those partly hidden, then one for those wholly
/// seen.
inline constexpr int blocks_in_word = 16;

/// The kernels' side of `AttentionOperands`. Constructing it declares the arguments; what the problem lacks stays
/// undefined.
///
/// Loads and stores stop only at a tensor's own edges, yet in a ragged batch the rows around a sequence are others'.
/// So where they would do harm, the batch axis picks a view that has an edge at the sequence: view `n` of v starts at
/// row `n`, and view `n` of out or the LSE ends with it. The two differ because TMA stores take no negative row, and
/// TMA loads touch the first element of view 0, which must therefore exist.
struct AttentionArguments {
  AttentionArguments(const AttentionProblem& problem, const AttentionSchedule& schedule);

  const AttentionProblem& problem;
  const AttentionSchedule& schedule;
  lang::Tensor q, k, v, out, lse;
  lang::Tensor counters;
  lang::Value scale, last_heads, gain;
  lang::Tensor q_scales, k_scales, v_scales;
  lang::Value diagonal, from_the_end, left, right, sink_tokens;
  lang::Tensor q_offsets, q_starts, k_starts;
  lang::Value softcap;
  lang::Tensor alibi_slopes, sink_logits, bias, mask;
  Formula::Function score_mod, mask_mod;
  lang::Value least_kept, dropout_gain, seed;
  lang::Tensor seed_array;
  lang::Tensor block_map;  ///< [batch*, heads*, tiles, words]
};

/// The columns of a tile of queries or keys.
int key_columns(const AttentionProblem& problem, const AttentionSchedule& schedule);
/// The columns of the output that one tile covers, and how many tiles it takes to cover them all.
int value_columns(const AttentionProblem& problem, const AttentionSchedule& schedule);
int value_splits(const AttentionProblem& problem, const AttentionSchedule& schedule);

/// An index on an axis whose one element, if it has no more, serves every index.
lang::Value spread(const lang::Tensor& tensor, int axis, const lang::Value& index);
/// One element of a small array. Each index is spread.
lang::Value element_of(const lang::Tensor& tensor, const std::vector<lang::Value>& indices);

}  // namespace warpkiln::kernels
