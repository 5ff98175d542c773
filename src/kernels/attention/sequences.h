// Ragged batches: which sequence a tile belongs to, and the views that keep it apart from its neighbours.
#pragma once

#include <functional>

#include "ir/argument.h"
#include "kernels/attention/score_arguments.h"
#include "lang/kernel.h"

namespace warpkiln::kernels {

/// The last number from 0 to `high` that is `reached`, or -1. None that is follows one that is not.
lang::Value last_reached(lang::Value high, const std::function<lang::Value(const lang::Value&)>& reached);

/// The queries or the keys of a ragged batch.
struct Tokens {
  lang::GlobalTensor starts;
  lang::Value count;

  /// Starts come from the device unchecked, so they are held from `least` to `count`.
  [[nodiscard]] lang::Value start(const lang::Value& sequence, const lang::Value& least = 0) const;
};

struct SequenceTile {
  lang::Value batch;
  lang::Value row;          ///< The tile's first, within its sequence.
  lang::Value end, length;  ///< Of the sequence, among the tokens that are tiled.
  lang::Value other_start, other_length;
  lang::Value is_spare;  ///< Whether the tokens are of no sequence.
};

/// Sequence b has the tiles from `start(b) / rows + b + 1` on. That leaves room for all of them without a running sum,
/// and some tiles have no rows. The tokens before the first sequence and those past the last count as two more
/// sequences, with none of the `other` tokens.
SequenceTile find_sequence(const Tokens& tiled, const lang::Value& tile, int rows);
SequenceTile find_sequence(const Tokens& tiled, const Tokens& other, const lang::Value& tile, int rows);
/// How many tiles one head of q or k has: in a ragged batch, as many as `find_sequence` numbers. For the launch, and
/// for the kernel.
std::int64_t tiles_in_head(const AttentionProblem& problem, const AttentionOperands& operands,
                           const ir::TensorArgument& tiled, int rows);
lang::Value tiles_in_head(const ScoreArguments& arguments, const lang::GlobalTensor& tiled, int rows);
/// The `batch`, the `row` and `is_spare` of one token.
SequenceTile sequence_of_token(const Tokens& tokens, const lang::Value& token);
/// The tile with which a sequence starts.
inline lang::Value first_tile(const Tokens& tiled, const lang::Value& sequence, int rows) {
  return tiled.start(sequence) / rows + sequence + 1;
}

// Loads and stores stop only at a tensor's own edges, yet the rows around a sequence are others'. So where they would
// do harm, the batch axis of a [1, heads, tokens, dim] tensor picks a view that has an edge at the sequence. The views
// reach past the tensor, where nothing is touched. Loads and stores differ because TMA stores take no negative row, and
// TMA loads touch the first element of view 0, which must therefore exist.

/// For loads: view `n` starts at row `n`.
ir::TensorArgument views_from_each_row(ir::TensorArgument tensor);
/// For stores: view `n` ends with row `n`.
ir::TensorArgument views_up_to_each_row(ir::TensorArgument tensor, DType dtype);

}  // namespace warpkiln::kernels
