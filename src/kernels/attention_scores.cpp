#include "kernels/attention_scores.h"

#include <cstdint>
#include <utility>

#include "kernels/attention_mask.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

BlockFunction in_turn(std::vector<BlockFunction> steps) {
  return [steps = std::move(steps)](Value block, const Value& key) {
    for (const BlockFunction& step : steps) block = step(block, key);
    return block;
  };
}

BlockFunction scale(const AttentionArguments& with) {
  if (!with.problem.softcap) return [&](const Value& scores, const Value&) { return scores * with.scale; };
  return [&, slope = with.scale / with.softcap](const Value& scores, const Value&) {
    return with.softcap * tanh(scores * slope);
  };
}

BlockFunction add_bias(const AttentionArguments& with, const Job& job, lang::Ring ring) {
  return [&, ring](const Value& scores, const Value& key) {
    return scores + convert(load_scores(with, with.bias, *with.problem.bias, job, key, ring), DType::f32);
  };
}

BlockFunction add_alibi(const AttentionArguments& with, const Jobs& jobs, const Job& job) {
  const Value slope = convert(element_of(with.alibi_slopes, {job.batch, job.head}), DType::f32);
  return [&, slope, position = jobs.first_position(job) + job.row](const Value& scores, const Value& key) {
    const Value past_key = convert(position - key, DType::f32) + lang::row_numbers(scores.rows());
    return multiply_add(absolute(past_key - lang::column_numbers(scores.columns())), -slope, scores);
  };
}

BlockFunction apply_formula(const AttentionArguments& with, const Job& job) {
  return [&](const Value& scores, const Value& key) {
    Formula::Inputs inputs = formula_inputs(with.schedule, job, key);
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

/// The seed, batch, head and query are hashed once for each row, which leaves little to do for each weight. Two hashes
/// stand for a row, since among 2^16 rows some would share one.
BlockFunction drop(const AttentionArguments& with, const Job& job) {
  const Value seed = with.problem.seed ? convert(element_of(with.seed_array, {0}), DType::i64) : with.seed;
  const auto hash_rows = [&](int start) {
    Value state = start;
    for (const Value& bits : {convert(seed, DType::i32), convert(seed >> 32, DType::i32), job.batch, job.head})
      state = absorb(state, bits);
    return absorb(state, job.row + lang::row_numbers(with.schedule.queries));
  };
  return [&, origin = hash_rows(0), step = hash_rows(1) | 1](const Value& weights, const Value& key) {
    const Value count = origin + (key + lang::column_numbers(weights.columns())) * step;
    return where(scramble(count ^ shift_right_unsigned(count, 16)) >= with.least_kept, weights, 0.0);
  };
}

}  // namespace

BlockFunction score_steps(const AttentionArguments& arguments, const Jobs& jobs, const Job& job, lang::Ring bias_ring) {
  const AttentionProblem& problem = arguments.problem;
  std::vector<BlockFunction> steps;
  if (problem.changes_scores()) steps.push_back(scale(arguments));
  if (problem.bias) steps.push_back(add_bias(arguments, job, bias_ring));
  if (problem.alibi_slopes) steps.push_back(add_alibi(arguments, jobs, job));
  if (problem.score_mod != nullptr) steps.push_back(apply_formula(arguments, job));
  return in_turn(std::move(steps));
}

BlockFunction weight_steps(const AttentionArguments& arguments, const Job& job) {
  std::vector<BlockFunction> steps;
  if (arguments.problem.dropout) steps.push_back(drop(arguments, job));
  steps.emplace_back([&](const Value& weights, const Value&) { return round_to(weights, arguments.problem.dtype); });
  return in_turn(std::move(steps));
}

}  // namespace warpkiln::kernels
