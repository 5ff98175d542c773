#include "kernels/softmax.h"

#include <limits>
#include <numbers>
#include <utility>

namespace warpkiln::kernels {
namespace {

using lang::Value;
using std::numbers::ln2;
using std::numbers::log2e;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A row that has seen nothing subtracts 0, since -inf minus -inf is NaN.
Value finite(const Value& reference) { return where(reference == -infinity, 0.0, reference); }

}  // namespace

Softmax::Softmax(const Options& options, const Value& scale, int rows)
    : options_(options),
      scale_(options.pace == Pace::fast ? scale * log2e : scale),
      reference_(lang::full(rows, 1, 0)),
      sums_(lang::full(rows, options.sum_columns, 1)) {}

Value Softmax::start(const Value& scores, const Hide& hide) {
  const bool fast = options_.pace == Pace::fast;
  const Value seen = hide(fast ? scores : scores * scale_);
  reference_ = fast ? row_maxima(seen) * scale_ : row_maxima(seen);
  const Value weights = weigh(seen, finite(reference_));
  sums_ = row_sums(weights, options_.sum_columns);
  return weights;
}

Value Softmax::add(const Value& scores, const Hide& hide, Value& weighted) {
  return options_.pace == Pace::fast ? add_fast(scores, hide, weighted) : add_carefully(scores, hide, weighted);
}

Value Softmax::weigh(const Value& scores, const Value& reference) const {
  return exp2(options_.pace == Pace::fast ? multiply_add(scores, scale_, -reference) : (scores - reference) * log2e);
}

Value Softmax::add_carefully(const Value& scores, const Hide& hide, Value& weighted) {
  const Value seen = hide ? hide(scores * scale_) : scores * scale_;
  const Value old = std::exchange(reference_, maximum(reference_, row_maxima(seen)));
  const Value shrink = weigh(old, finite(reference_));
  const Value weights = weigh(seen, finite(reference_));
  sums_ = multiply_add(sums_, shrink, row_sums(weights, options_.sum_columns));
  if_any(shrink != 1.0, [&] { weighted *= shrink; });
  return weights;
}

Value Softmax::add_fast(const Value& scores, const Hide& hide, Value& weighted) {
  const Value seen = hide ? hide(scores) : scores;
  if (hide) {
    // Such a row has summed nothing yet, so there is nothing to scale.
    const Value unset = reference_ == -infinity;
    if_any(unset, [&] { reference_ = where(unset, row_maxima(seen) * scale_, reference_); });
  }
  Value weights = weigh(seen, hide ? finite(reference_) : reference_);
  Value sums = row_sums(weights, options_.sum_columns);
  if (options_.weight_dtype == DType::f16) keep_in_range(weights, sums, weighted);
  sums_ += sums;
  return weights;
}

/// f16 ends at 2^16, but the weights are still f32 here. No weight exceeds its sum, so the sums, which are needed
/// anyway, show in time which rows must come down.
void Softmax::keep_in_range(Value& weights, Value& sums, Value& weighted) {
  constexpr double limit = 0x1p15;
  if_any(sums > limit, [&] {
    const Value largest = row_maxima(sums);
    const Value old = reference_;
    reference_ = where(largest > limit, old + log2(largest), old);
    // A subnormal factor may come out as 0 and lose the block unnoticed. An infinite one makes the row doubtful.
    const Value power = old - reference_;
    const Value shrink = where(largest > limit, where(power < -126.0, infinity, exp2(power)), 1.0);
    for (Value* scaled : {&weights, &sums, &sums_, &weighted}) *scaled *= shrink;
  });
}

Softmax::Result Softmax::finish(const Value& weighted, const Value& extra_score, const Value& gain) const {
  const bool fast = options_.pace == Pace::fast;
  const Value sum = row_sums(sums_);
  Value log_sum_exp = fast ? (reference_ + log2(sum)) * ln2 : multiply_add(log2(sum), ln2, reference_);
  Value factor = where(sum == 0.0, 0.0, 1.0 / sum);
  if (extra_score.defined()) {
    const Value top = finite(maximum(log_sum_exp, extra_score));
    const Value own = exp(log_sum_exp - top);
    const Value total = own + exp(extra_score - top);
    factor = where(total == 0.0, 0.0, factor * (own / total));
    log_sum_exp = multiply_add(log2(total), ln2, top);
  }
  const Value out = weighted * (gain.defined() ? factor * gain : factor);
  if (!fast) return {out, log_sum_exp};

  // The reference is one of the row's scores, so a sound sum is about 1 or more. Each test is false of a NaN.
  const Value sound = (sum > 0.25) & (sum < 0x1p120) & (row_sums(absolute(weighted), options_.sum_columns) < infinity);
  return {out, log_sum_exp, !sound};
}

}  // namespace warpkiln::kernels
