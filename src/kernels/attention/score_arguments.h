#pragma once

#include "kernels/attention/attention.h"
#include "kernels/formula/formula.h"
#include "kernels/tensors.h"

namespace warpkiln::kernels {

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

}  // namespace warpkiln::kernels
