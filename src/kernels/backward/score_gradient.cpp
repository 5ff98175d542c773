#include "kernels/backward/score_gradient.h"

#include <limits>
#include <numbers>

#include "kernels/backward/row_terms.h"

namespace warpkiln::kernels {

using lang::Value;

ScoreGradient::ScoreGradient(const SweepArguments& arguments, const ScoreFrame& frame, const RowPlace& queries,
                             TermRings rings)
    : with_(arguments),
      frame_(frame),
      scale_and_bias_(scale_and_bias(arguments, frame, arguments.scale)),
      queries_(queries),
      rings_(rings) {
  if (arguments.problem.dropout) drop_ = drop(arguments, frame);
  if (rings.references.defined()) return;
  references_ = load_term(arguments.references, {});
  deltas_ = load_term(arguments.deltas, {});
}

// Along a row the terms take many registers. A ring is quick to read, so they wait there until the dot is done.
std::pair<Value, Value> ScoreGradient::with_term(const Value& product, const Value& loaded,
                                                 const lang::GlobalTensor& terms, lang::Ring through) const {
  if (loaded.defined()) return {product, loaded};
  const Value done = in_registers(product);
  return {done, load_term(terms, through)};
}

Value ScoreGradient::load_term(const lang::GlobalTensor& terms, lang::Ring through) const {
  if (!frame_.transposed) return load(terms, queries_.at(0), frame_.queries, 1);
  const auto& [view, head, row] = queries_;
  if (!with_.problem.ragged()) return load(terms, {view, head, 0, row}, 1, frame_.queries, through);
  const Value shift = -row & (row_terms_alignment - 1);
  return load(terms, {shift, head, 0, row + shift}, 1, frame_.queries, through);
}

ScoreGradient::Tape ScoreGradient::weigh(const Value& product, const Value& key, const Value& seen) const {
  const auto [products, references] = with_term(product, references_, with_.references, rings_.references);
  Tape tape{.key = key, .hides = seen.defined() || with_.problem.score_mod != nullptr};
  Value power;
  if (with_.problem.changes_scores()) {
    tape.squashed = squash(with_, products, with_.scale);
    Value scores = scale_and_bias_(tape.squashed, key);
    if (with_.score_mod) {
      Formula::Inputs inputs = formula_inputs(frame_, key);
      inputs.score = scores;
      inputs.slopes = &tape.slopes;
      scores = broadcast(with_.score_mod(inputs), scores.rows(), scores.columns());
    }
    // The reference comes off first, since a bias may be as low as f32 goes.
    power = (scores - references) * std::numbers::log2e;
  } else {
    power = multiply_add(products, with_.scale * std::numbers::log2e, -references);
  }
  tape.weights = exp2(seen.defined() ? where(seen, power, -std::numeric_limits<double>::infinity()) : power);
  return tape;
}

Value ScoreGradient::kept(const Tape& tape) const { return drop_ ? drop_(tape.weights, tape.key) : tape.weights; }

ScoreGradient::Gradients ScoreGradient::differentiate(const Tape& tape, const Value& product) const {
  // Where registers allow, the deltas come first. That keeps the weights' arithmetic ahead of the wait for the dot.
  const bool early = rings_.deltas.defined() && !with_.sweep.shares_d_q();
  const Value loaded = early ? load_term(with_.deltas, rings_.deltas) : deltas_;
  const auto [d_weights, deltas] = with_term(product, loaded, with_.deltas, rings_.deltas);
  const Value excess =
      drop_ ? multiply_add(drop_(d_weights, tape.key), with_.dropout_gain, -deltas) : d_weights - deltas;
  const Value scores = tape.weights * excess;
  const Value biased = with_.score_mod ? scores * tape.slopes.of_score : scores;
  Value products = biased;
  if (with_.problem.softcap) products *= multiply_add(-tape.squashed, tape.squashed, 1.0);
  // Where a score is hidden, its key, its value or the formula's slope may be NaN.
  const auto shown = [&](const Value& gradient) {
    return tape.hides ? where(tape.weights == 0.0, 0.0, gradient) : gradient;
  };
  return {shown(scores), shown(biased), shown(products)};
}

}  // namespace warpkiln::kernels
