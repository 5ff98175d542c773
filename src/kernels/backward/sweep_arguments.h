#pragma once

#include <optional>

#include "kernels/attention/score_arguments.h"
#include "kernels/backward/sweep.h"

namespace warpkiln::kernels {

/// The kernels' side of a sweep's operands. Constructing it declares the arguments. In a ragged batch, the inputs are
/// `views_from_each_row`, and dQ, dK and dV are `views_up_to_each_row`.
struct SweepArguments : ScoreArguments {
  explicit SweepArguments(const Sweep& sweep);

  const Sweep& sweep;
  const SweepSchedule& schedule;
  lang::GlobalTensor q, k, v, d_out;
  lang::GlobalTensor references, deltas;  ///< Their last two axes are swapped if the sweep is transposed.
  lang::GlobalTensor gradient, d_v, query_sums;
  lang::GlobalTensor counters;
  lang::Value scale, last_heads;
  lang::GlobalTensor block_map;  ///< Its tiles are strips, and its blocks meetings.
  std::optional<Tally> tally;
};

}  // namespace warpkiln::kernels
