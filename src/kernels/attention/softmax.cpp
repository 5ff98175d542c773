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

bool Softmax::fuses_scale() const {
  return options_.fuses_scale && options_.pace == Pace::careful && numeric::bits(options_.weight_dtype) == 16 &&
         !scale_.is_tile();
}

/// A scale that would not keep the scores' order, or that log2(e) could take out of range, is applied first.
Value Softmax::unit() const { return where((scale_ > 0x1p-100) & (scale_ < 0x1p100), scale_, 1.0); }

Value Softmax::in_units(Value scores) const {
  if (!fuses_scale()) return scores * scale_;
  if_then(unit() != scale_, [&] { scores *= scale_; });
  return scores;
}

Value Softmax::start(const Value& scores, const Hide& hide, const Prepare& prepare) {
  const bool fast = options_.pace == Pace::fast;
  const Value seen = hide(fast ? scores : in_units(scores));
  reference_ = fast ? fast_reference(seen) : row_maxima(seen);
  const Value weights = fast ? weigh(seen, finite(reference_)) : weigh_carefully(seen, reference_).weights;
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

/// One multiply-add for each score scales it and subtracts. A row whose offset is so coarse that its largest weight
/// might not round to 1 subtracts first after all.
Softmax::Weighed Softmax::weigh_carefully(Value seen, const Value& old) const {
  if (!fuses_scale()) return {weigh(seen, finite(reference_)), exp2((old - finite(reference_)) * log2e)};
  const Value gain = unit() * log2e;
  Value offset = reference_ * gain;
  Value moved = old * gain - offset;
  const Value far = absolute(offset) >= (options_.weight_dtype == DType::f16 ? 0x1p13 : 0x1p16);
  if_any(far, [&] {
    const Value base = where(far, finite(reference_), 0.0);
    seen -= base;
    moved = where(far, (old - base) * gain, moved);
    offset = where(far, 0.0, offset);
  });
  return {exp2(multiply_add(seen, gain, -offset)), exp2(moved)};
}

Value Softmax::add_carefully(const Value& scores, const Hide& hide, WeightedSum& weighted) {
  const Value seen = hide ? hide(in_units(scores)) : in_units(scores);
  const Value old = std::exchange(reference_, maximum(reference_, row_maxima(seen)));
  const Weighed block = weigh_carefully(seen, old);
  sums_ = multiply_add(sums_, block.shrink, partial_sums(block.weights, options_.sum_columns));
  // With no branch before them, a few multiplications hide among the exponentials.
  if (fuses_scale() && weighted.columns() <= 64) {
    weighted.scale(block.shrink);
  } else {
    if_any(block.shrink != 1.0, [&] { weighted.scale(block.shrink); });
  }
  return block.weights;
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
  const Value reference = fuses_scale() ? reference_ * unit() : reference_;
  Value log_sum_exp = fast ? (reference + power) * ln2 : multiply_add(power, ln2, reference);
  Value factor = where(sum == 0.0, 0.0, 1.0 / sum);
  if (extra_score.defined()) {
    const Value top = finite(maximum(log_sum_exp, extra_score));
    const Value own = exp(log_sum_exp - top);
    const Value total = own + exp(extra_score - top);
    factor = where(total == 0.0, 0.0, factor * (own / total));
    log_sum_exp = multiply_add(log2(total), ln2, top);
  }
  const Value out = weighted.times(gain.defined() ? factor * gain : factor);
  if (!fast) return {out, log_sum_exp, Value(), reference, is_narrow() ? sum * std::exp2(-lift) : sum};

  // The reference is one of the row's scores, so a sound sum is about 1 or more, and 2^6 times that in e4m3. Each test
  // is false of a NaN.
  const Value sound = (sum > (is_narrow() ? 16.0 : 0.25)) & (sum < 0x1p120) &
                      (partial_sums(absolute(weighted.total()), options_.sum_columns) < infinity);
  return {out, log_sum_exp, !sound};
}

}  // namespace warpkiln::kernels
