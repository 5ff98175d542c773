#include "kernels/attention/softmax.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "numeric/dtype.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;
using std::numbers::ln2;
using std::numbers::log2e;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// As a power of 2, the e4m3 weight of a score that is known to be its row's largest.
constexpr double lift = 8;

/// As a power of 2, how far to bring down e4m3 weights whose largest is 2^`top`. That one stays exact, and the largest
/// partial sum comes near 2^6, which leaves room for larger ones. So a flat row gives up range that it does not need.
Value excess(const Value& top, const Value& largest_sum) { return top + round(log2(largest_sum) - top) - 6.0; }

}  // namespace

Value finite(const Value& reference) { return where(reference == -infinity, 0.0, reference); }

Softmax::Softmax(const Options& options, const Value& scale, int rows) : options_(options) {
  set_scale(scale);
  reference_ = lang::full(rows, 1, 0);
  sums_ = lang::full(rows, options.sum_columns, is_narrow() ? 128 : 1);
}

void Softmax::set_scale(const Value& scale) { scale_ = options_.pace == Pace::fast ? scale * log2e : scale; }

Value Softmax::start(const Value& scores, const Hide& hide, const Prepare& prepare) {
  const bool fast = options_.pace == Pace::fast;
  const Value seen = hide(fast ? scores : scores * scale_);
  reference_ = fast ? fast_reference(seen) : row_maxima(seen);
  const Value weights = weigh(seen, finite(reference_));
  sums_ = partial_sums(weights, options_.sum_columns);
  if (!fast || !is_narrow()) return prepare(weights);
  const Value largest = row_maxima(sums_);
  const Value shrink = raise_reference(largest > 0.0, excess(lift, largest));
  sums_ *= shrink;
  return prepare(weights * shrink);
}

Value Softmax::add(const Value& scores, const Hide& hide, const Prepare& prepare, WeightedSum& weighted) {
  return options_.pace == Pace::fast ? add_fast(scores, hide, prepare, weighted)
                                     : prepare(add_carefully(scores, hide, weighted));
}

Value Softmax::weigh(const Value& scores, const Value& reference) const {
  if (options_.pace == Pace::fast) return exp2(multiply_add(scores, scale_, -reference));
  return exp2(is_narrow() ? multiply_add(scores - reference, log2e, lift) : (scores - reference) * log2e);
}

Value Softmax::fast_reference(const Value& scores) const {
  return is_narrow() ? multiply_add(row_maxima(scores), scale_, -lift) : row_maxima(scores) * scale_;
}

Value Softmax::follow_maximum(const Value& scores, const Hide& hide) {
  const Value seen = hide ? hide(scores * scale_) : scores * scale_;
  reference_ = maximum(reference_, row_maxima(seen));
  return weigh(seen, finite(reference_));
}

/// One multiply-add for each score does the work of three ops. Its error grows with the reference, so a row in which
/// that could pass a weight's own rounding subtracts first after all.
Value Softmax::follow_maximum_fused(Value scores) {
  const double limit = options_.weight_dtype == DType::f16 ? 0x1p12 : 0x1p15;
  Value scale = scale_;
  if_then(scale <= 0.0, [&] { scores *= std::exchange(scale, 1.0); });
  reference_ = maximum(reference_, row_maxima(scores) * scale);
  Value gain = broadcast(scale * log2e, scores.rows(), 1);
  Value offset = finite(reference_) * log2e;
  const Value too_large = (absolute(offset) > limit) | (gain == infinity);
  if_any(too_large, [&] {
    scores = scores * where(too_large, scale, 1.0) - where(too_large, finite(reference_), 0.0);
    gain = where(too_large, log2e, gain);
    offset = where(too_large, 0.0, offset);
  });
  return exp2(multiply_add(scores, gain, -offset));
}

Value Softmax::add_carefully(const Value& scores, const Hide& hide, WeightedSum& weighted) {
  const Value old = reference_;
  const bool fused = options_.fuses_scale && numeric::bits(options_.weight_dtype) == 16 && !scale_.is_tile() && !hide;
  const Value weights = fused ? follow_maximum_fused(scores) : follow_maximum(scores, hide);
  const Value shrink = exp2((old - finite(reference_)) * log2e);
  sums_ = multiply_add(sums_, shrink, partial_sums(weights, options_.sum_columns));
  if_any(shrink != 1.0, [&] { weighted.scale(shrink); });
  return weights;
}

Value Softmax::add_fast(const Value& scores, const Hide& hide, const Prepare& prepare, WeightedSum& weighted) {
  const Value seen = hide ? hide(scores) : scores;
  if (hide) {
    // Such a row has summed nothing yet, so there is nothing to scale.
    const Value unset = reference_ == -infinity;
    if_any(unset, [&] { reference_ = where(unset, fast_reference(seen), reference_); });
  }
  const Value weights = weigh(seen, hide ? finite(reference_) : reference_);
  const Value sums = partial_sums(weights, options_.sum_columns);
  if (is_narrow()) return add_in_e4m3_range(weights, sums, prepare, weighted);
  if (options_.weight_dtype == DType::f16) return prepare(add_in_f16_range(weights, sums, weighted));
  sums_ += sums;
  return prepare(weights);
}

/// f16 ends at 2^16, but the weights are still f32 here. No weight exceeds its sum, so the sums, which are needed
/// anyway, show in time which rows must come down.
Value Softmax::add_in_f16_range(Value weights, Value sums, WeightedSum& weighted) {
  constexpr double limit = 0x1p15;
  if_any(sums > limit, [&] {
    const Value largest = row_maxima(sums);
    const Value shrink = raise_reference(largest > limit, log2(largest));
    for (Value* scaled : {&weights, &sums, &sums_}) *scaled *= shrink;
    weighted.scale(shrink);
  });
  sums_ += sums;
  return weights;
}

/// The same for e4m3, in two branches. The assembler moves the wait for `weighted` up as far as the last branch, and
/// the exponentials, which here take as long as the dots, must not come after it.
Value Softmax::add_in_e4m3_range(const Value& weights, Value sums, const Prepare& prepare, WeightedSum& weighted) {
  constexpr double limit = 448;
  const Value too_large = sums > limit;
  Value shrink = lang::full(sums.rows(), 1, 1);
  if_any(too_large, [&] {
    const Value largest = row_maxima(sums);
    // Every row that has risen comes down now, or each would take this branch alone in some later block.
    shrink = raise_reference(largest > 0x1p6 * std::numbers::sqrt2, excess(log2(row_maxima(weights)), largest));
    for (Value* scaled : {&sums, &sums_}) *scaled *= shrink;
  });
  sums_ += sums;
  Value prepared = prepare(weights);
  if_any(too_large, [&] {
    prepared = prepare(weights * shrink);
    weighted.scale(shrink);
  });
  return prepared;
}

/// Returns the factor for what has been weighed so far.
Value Softmax::raise_reference(const Value& rows, const Value& power) {
  const Value old = reference_;
  reference_ = where(rows, old + power, old);
  // A subnormal factor may come out as 0 and lose the block unnoticed. An infinite one makes the row doubtful.
  const Value moved = old - reference_;
  return where(rows, where(moved < -126.0, infinity, exp2(moved)), 1.0);
}

Softmax::Result Softmax::finish(const WeightedSum& weighted, const Value& extra_score, const Value& gain) const {
  const bool fast = options_.pace == Pace::fast;
  const Value sum = row_sums(sums_);
  const Value power = !fast && is_narrow() ? log2(sum) - lift : log2(sum);
  Value log_sum_exp = fast ? (reference_ + power) * ln2 : multiply_add(power, ln2, reference_);
  Value factor = where(sum == 0.0, 0.0, 1.0 / sum);
  if (extra_score.defined()) {
    const Value top = finite(maximum(log_sum_exp, extra_score));
    const Value own = exp(log_sum_exp - top);
    const Value total = own + exp(extra_score - top);
    factor = where(total == 0.0, 0.0, factor * (own / total));
    log_sum_exp = multiply_add(log2(total), ln2, top);
  }
  const Value out = weighted.times(gain.defined() ? factor * gain : factor);
  if (!fast) return {out, log_sum_exp, Value(), reference_, is_narrow() ? sum * std::exp2(-lift) : sum};

  // The reference is one of the row's scores, so a sound sum is about 1 or more, and 2^6 times that in e4m3. Each test
  // is false of a NaN.
  const Value sound = (sum > (is_narrow() ? 16.0 : 0.25)) & (sum < 0x1p120) &
                      (partial_sums(absolute(weighted.total()), options_.sum_columns) < infinity);
  return {out, log_sum_exp, !sound};
}

}  // namespace warpkiln::kernels
