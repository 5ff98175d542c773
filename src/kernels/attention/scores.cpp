#include "kernels/attention/scores.h"

#include <cstdint>
#include <limits>
#include <utility>

#include "numeric/fp8.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

BlockFunction in_turn(std::vector<BlockFunction> steps) {
  return [steps = std::move(steps)](Value block, const Value& key) {
    for (const BlockFunction& step : steps) block = step(block, key);
    return block;
  };
}

Value scale_in(const lang::GlobalTensor& scales, const AttentionArguments& with, const ScoreFrame& frame) {
  return convert(element_of(scales, {frame.batch, frame.heads() / (with.q.size(1) / scales.size(1))}), DType::f32);
}

BlockFunction add_alibi(const ScoreArguments& with, const ScoreFrame& frame) {
  const Value slope = convert(element_of(with.alibi_slopes, {frame.batch, frame.heads()}), DType::f32);
  return [frame, slope, position = frame.position + frame.query](const Value& scores, const Value& key) {
    const Value past_key = convert(position - key, DType::f32) + frame.query_steps();
    return multiply_add(absolute(past_key - frame.key_steps()), -slope, scores);
  };
}

BlockFunction apply_formula(const ScoreArguments& with, const ScoreFrame& frame) {
  return [&with, frame](const Value& scores, const Value& key) {
    Formula::Inputs inputs = formula_inputs(frame, key);
    inputs.score = scores;
    return broadcast(with.score_mod(inputs), scores.rows(), scores.columns());
  };
}

Value word(std::uint32_t bits) { return static_cast<int>(bits); }

/// Each high bit of the result depends on every bit of the operand.
Value scramble(const Value& bits) {
  const Value product = bits * word(0x85ebca6b);
  return (product ^ shift_right_unsigned(product, 16)) * word(0xc2b2ae35);
}

Value absorb(const Value& state, const Value& bits) {
  const Value mixed = scramble(scramble(state + word(0x9e3779b9)) ^ bits);
  return mixed ^ shift_right_unsigned(mixed, 16);
}

}  // namespace

Value score_scale(const AttentionArguments& arguments, const ScoreFrame& frame) {
  Value factor = arguments.scale;
  if (arguments.problem.q_scales) factor *= scale_in(arguments.q_scales, arguments, frame);
  if (arguments.problem.k_scales) factor *= scale_in(arguments.k_scales, arguments, frame);
  return factor;
}

Value output_gain(const AttentionArguments& arguments, const ScoreFrame& frame) {
  if (!arguments.gain.defined()) return arguments.dropout_gain;
  Value factor = arguments.gain;
  if (arguments.problem.dropout) factor *= arguments.dropout_gain;
  if (arguments.problem.v_scales) factor *= scale_in(arguments.v_scales, arguments, frame);
  return factor;
}

Value sink_logit(const ScoreArguments& arguments, const ScoreFrame& frame) {
  return arguments.problem.sink_logits ? convert(element_of(arguments.sink_logits, {frame.heads()}), DType::f32)
                                       : Value();
}

DType weight_dtype(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  if (!numeric::is_fp8(problem.dtype)) return problem.dtype;
  return schedule.fp8_dots ? DType::e4m3 : DType::f16;
}

BlockFunction score_steps(const AttentionArguments& arguments, const Jobs& jobs, const Job& job, lang::Ring bias_ring) {
  const AttentionProblem& problem = arguments.problem;
  if (!problem.changes_scores()) return in_turn({});
  const ScoreFrame frame = jobs.frame(job);
  const Value factor = score_scale(arguments, frame);
  std::vector<BlockFunction> steps{
      [&arguments, factor](const Value& products, const Value&) { return squash(arguments, products, factor); }};
  if (problem.biases_scores()) steps.push_back(scale_and_bias(arguments, frame, factor, bias_ring));
  if (problem.score_mod != nullptr) steps.push_back(apply_formula(arguments, frame));
  return in_turn(std::move(steps));
}

BlockFunction weight_steps(const AttentionArguments& arguments, const Jobs& jobs, const Job& job) {
  std::vector<BlockFunction> steps;
  if (arguments.problem.dropout) steps.push_back(drop(arguments, jobs.frame(job)));
  steps.emplace_back([&](const Value& weights, const Value&) {
    return round_to(weights, weight_dtype(arguments.problem, arguments.schedule));
  });
  return in_turn(std::move(steps));
}

Value squash(const ScoreArguments& arguments, const Value& products, const Value& factor) {
  if (!arguments.problem.softcap) return products;
  constexpr double largest = std::numeric_limits<float>::max();  // An infinite slope would make NaN of a product of 0.
  const Value ratio = products * clamp(factor / arguments.softcap, -largest, largest);
  return arguments.problem.dtype == DType::f32 ? tanh(ratio) : rough_tanh(ratio);
}

Value last_factor(const ScoreArguments& arguments, const Value& factor) {
  return arguments.problem.softcap ? arguments.softcap : factor;
}

BlockFunction scale_and_bias(const ScoreArguments& arguments, const ScoreFrame& frame, const Value& factor,
                             lang::Ring bias_ring) {
  std::vector<BlockFunction> steps;
  steps.emplace_back(
      [&arguments, frame, bias_ring, gain = last_factor(arguments, factor)](const Value& squashed, const Value& key) {
        if (!arguments.problem.bias) return squashed * gain;
        const Value bias = load_scores(arguments.bias, *arguments.problem.bias, frame, key, bias_ring);
        return multiply_add(squashed, gain, convert(bias, DType::f32));
      });
  if (arguments.problem.alibi_slopes) steps.push_back(add_alibi(arguments, frame));
  return in_turn(std::move(steps));
}

/// The seed, batch, head and query are hashed once for each row, which leaves little to do for each weight. Two hashes
/// stand for a row, since among 2^16 rows some would share one.
BlockFunction drop(const ScoreArguments& arguments, const ScoreFrame& frame) {
  const Value seed =
      arguments.problem.seed ? convert(element_of(arguments.seed_array, {0}), DType::i64) : arguments.seed;
  const auto hash_rows = [&](int start) {
    Value state = start;
    for (const Value& bits : {convert(seed, DType::i32), convert(seed >> 32, DType::i32), frame.batch, frame.heads()})
      state = absorb(state, bits);
    return absorb(state, frame.query + frame.query_steps());
  };
  return [&arguments, frame, origin = hash_rows(0), step = hash_rows(1) | 1](const Value& weights, const Value& key) {
    const Value count = origin + (key + frame.key_steps()) * step;
    return where(scramble(count ^ shift_right_unsigned(count, 16)) >= arguments.least_kept, weights, 0.0);
  };
}

}  // namespace warpkiln::kernels
