// What happens to one job's scores before the softmax, and to its weights after.
#pragma once

#include <functional>
#include <vector>

#include "kernels/attention/jobs.h"

namespace warpkiln::kernels {

/// Takes a block of scores or weights, and its first key.
using BlockFunction = std::function<lang::Value(const lang::Value& block, const lang::Value& key)>;

/// The factor of a job's scores, with the scales of q and k.
lang::Value score_scale(const AttentionArguments& arguments, const ScoreFrame& frame);
/// The factor of its output, from dropout and the scale of v. Undefined if it has neither.
lang::Value output_gain(const AttentionArguments& arguments, const ScoreFrame& frame);
/// The logit of each row's sink, in f32. Undefined if the problem has none.
lang::Value sink_logit(const ScoreArguments& arguments, const ScoreFrame& frame);
/// What the second dot takes the weights as. Never e5m2, whose 2 bits of fraction are too few.
DType weight_dtype(const AttentionProblem& problem, const AttentionSchedule& schedule);

/// The scale, the soft cap, the bias, ALiBi and the user's function, as far as the problem has them. Unless it
/// `biases_scores`, the `last_factor` is left to the softmax, which applies it at no cost.
BlockFunction score_steps(const AttentionArguments& arguments, const Jobs& jobs, const Job& job, lang::Ring bias_ring);

/// Zeroes the weights that are dropped, if any are, and rounds them all for the second dot.
BlockFunction weight_steps(const AttentionArguments& arguments, const Jobs& jobs, const Job& job);

// Parts of those two, which the backward pass runs too.

/// With a soft cap, tanh(factor x products / softcap). Without one, the products.
lang::Value squash(const ScoreArguments& arguments, const lang::Value& products, const lang::Value& factor);
/// What makes scores of those.
lang::Value last_factor(const ScoreArguments& arguments, const lang::Value& factor);
/// That factor, and the bias and ALiBi as far as the problem has them.
BlockFunction scale_and_bias(const ScoreArguments& arguments, const ScoreFrame& frame, const lang::Value& factor,
                             lang::Ring bias_ring = {});
/// Zeroes the elements that dropout drops.
BlockFunction drop(const ScoreArguments& arguments, const ScoreFrame& frame);

}  // namespace warpkiln::kernels
