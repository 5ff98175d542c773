#include "kernels/formula/traced_ranges.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

namespace warpkiln::kernels {
namespace {

Range hull(std::initializer_list<double> ends) { return {std::min(ends), std::max(ends)}; }
double magnitude(const Range& range) { return std::max(-range.least, range.most); }

Range held_by(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  if (dtype == DType::u8) return {0, 255};
  return dtype == DType::i32 ? Range{-0x1p31, 0x1p31 - 1} : Range{};
}

Range product(const Range& a, const Range& b) {
  return hull({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
}

Range quotient(const Range& a, const Range& b) {
  if (b.least < 0) return {-magnitude(a), magnitude(a)};
  // The ends allow for a divisor of 0, and for the rounding of large doubles.
  const double divisor = std::max(b.least, 1.0);
  return hull({0, a.least < 0 ? std::floor(a.least / divisor) - 1 : 0, std::ceil(a.most / divisor)});
}

/// Of any op that works bit by bit.
Range same_width(const Range& a, const Range& b) {
  double limit = 1;
  while (!a.within(-limit, limit - 1) || !b.within(-limit, limit - 1)) limit *= 2;
  return {a.least < 0 || b.least < 0 ? -limit : 0, limit - 1};
}

Range range_of(const Recipe& recipe, const Step& step, const std::vector<Range>& known) {
  const auto operand = [&](int index) { return index < step.operand_count ? known[step.operands[index]] : Range{}; };
  const Range a = operand(0);
  const Range b = operand(1);
  switch (step.operation) {
    case Operation::input: return {0, 0x1p31 - 2};
    case Operation::constant: return hull({static_cast<double>(step.detail)});
    case Operation::lookup: return held_by(recipe.arrays[step.detail].dtype);
    case Operation::cast: return a.fits_32_bits() ? a : held_by(static_cast<DType>(step.detail));
    case Operation::select: return hull({b.least, b.most, operand(2).least, operand(2).most});
    case Operation::add: return {a.least + b.least, a.most + b.most};
    case Operation::subtract: return {a.least - b.most, a.most - b.least};
    case Operation::multiply: return product(a, b);
    case Operation::floor_divide: return quotient(a, b);
    case Operation::modulo: return {std::min(b.least + 1, 0.0), std::max(b.most - 1, 0.0)};
    case Operation::minimum: return {std::min(a.least, b.least), std::min(a.most, b.most)};
    case Operation::maximum: return {std::max(a.least, b.least), std::max(a.most, b.most)};
    case Operation::negate: return {-a.most, -a.least};
    case Operation::absolute: return {a.least > -0x1p62 ? 0 : a.least, magnitude(a)};  // The least i64 stays as it is.
    case Operation::bit_and:
      if (a.least < 0 && b.least < 0) return same_width(a, b);
      return {0, std::min(a.least < 0 ? b.most : a.most, b.least < 0 ? a.most : b.most)};
    case Operation::bit_or:
    case Operation::bit_xor: return same_width(a, b);
    case Operation::shift_left: return b.within(0, 62) ? product(a, {std::exp2(b.least), std::exp2(b.most)}) : Range{};
    case Operation::shift_right: return quotient(a, hull({std::exp2(std::clamp(b.least, 0.0, 62.0))}));
    default: return {};
  }
}

}  // namespace

std::vector<Range> ranges_of(const Recipe& recipe) {
  // Past 2^53 the ends may have been rounded inward, and further out the integer itself may have wrapped.
  constexpr double trusted = 0x1p52;
  std::vector<Range> ranges;
  for (const Step& step : recipe.steps) {
    const Range range = step.kind == DType::i64 ? range_of(recipe, step, ranges) : held_by(step.kind);
    const bool only_chooses = step.operation == Operation::minimum || step.operation == Operation::maximum;
    ranges.push_back(only_chooses || range.within(-trusted, trusted) ? range : Range{});
  }
  return ranges;
}

}  // namespace warpkiln::kernels
