#pragma once

#include "kernels/attention/score_arguments.h"

namespace warpkiln::kernels {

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
  lang::GlobalTensor block_map;
  /// Where split jobs leave their parts: [tiles, parts, rows, dim_v], and with 2 columns a `Merge::Part`'s top and
  /// mass.
  lang::GlobalTensor part_outs, part_weights;
  lang::Value usual_parts, least_part_blocks;
};

/// The rows and columns of the output that one block of `merge_parts_kernel` covers.
std::array<int, 2> merged_extents(const AttentionProblem& problem, const AttentionSchedule& schedule);

}  // namespace warpkiln::kernels
