// Where a block of scores lies, for the code that the forward and the backward pass share.
#pragma once

#include "kernels/attention/score_arguments.h"

namespace warpkiln::kernels {

/// A run of one head's queries, or of several packed heads', which meets one block of keys after another.
struct ScoreFrame {
  lang::Value batch, head;
  lang::Value query;     ///< The first, within its sequence.
  lang::Value position;  ///< Of the sequence's query 0, an i64.
  int queries = 0, keys = 0;
  /// The keys run down the rows of a block, and the last two axes of a bias or a mask have been swapped to match.
  bool transposed = false;
  /// Each query has this many rows, one for each head from `head` on. Not with `transposed`.
  int packed_heads = 1;

  /// The head of each row: a scalar, unless heads are packed.
  [[nodiscard]] lang::Value heads() const;
  /// How far each query, or each key, lies from the first.
  [[nodiscard]] lang::Value query_steps() const;
  [[nodiscard]] lang::Value key_steps() const;
};

/// The position of query 0 in a sequence of these lengths, an i64.
lang::Value first_position(const ScoreArguments& arguments, const lang::Value& batch, const lang::Value& seq_q,
                           const lang::Value& seq_k);

/// The part of a bias or a mask for the block that starts at `key`. Unless `per_query`, it has one query.
lang::Value load_scores(const lang::GlobalTensor& tensor, const ScoreTensor& kind, const ScoreFrame& frame,
                        const lang::Value& key, lang::Ring through = {});

/// What a user's function is given for that block.
Formula::Inputs formula_inputs(const ScoreFrame& frame, const lang::Value& key);

/// What `mask` and `mask_mod` show of that block. The problem has at least one of them.
lang::Value seen_by_user(const ScoreArguments& arguments, const ScoreFrame& frame, const lang::Value& key);

}  // namespace warpkiln::kernels
