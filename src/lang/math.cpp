#include "lang/math.h"

#include <limits>
#include <numbers>

#include "lang/recording.h"

namespace warpkiln::lang {

namespace {

using std::numbers::log2e;
using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();
/// From here up, every f32 is a whole number.
constexpr double all_whole = 0x1p23;

Value is_finite(const Value& operand) { return absolute(operand) < infinity; }
Value is_odd(const Value& operand) { return operand - 2.0 * floor(operand * 0.5) == 1.0; }

/// What a whole quotient leaves. A quotient of 0 takes nothing away, even if the divisor is infinite.
Value rest_after(const Value& quotient, const Value& dividend, const Value& divisor) {
  return where(quotient == 0.0, dividend, multiply_add(-quotient, divisor, dividend));
}

/// sin(angle + pi x `phase`)
Value shifted_sine(const Value& angle, double phase) {
  constexpr double rough_pi = static_cast<float>(pi);
  const Value half_turns = round(multiply_add(angle, 1 / pi, phase));
  const Value taken = half_turns - phase;
  const Value rest = clamp(multiply_add(taken, rough_pi - pi, multiply_add(taken, -rough_pi, angle)), -2.0, 2.0);
  const Value square = rest * rest;
  Value series = 1.0;
  for (int power = 13; power > 1; power -= 2) series = multiply_add(series * square, -1.0 / (power * (power - 1)), 1.0);
  return where(is_odd(half_turns), -rest, rest) * series + angle * 0.0;  // The last term passes a NaN on.
}

}  // namespace

Value clamp(const Value& operand, const Value& least, const Value& most, Site site) {
  const Call call(site);
  return minimum(maximum(operand, least), most);
}

Value exp(const Value& operand, Site site) {
  const Call call(site);
  return exp2(operand * log2e);
}

Value log(const Value& operand, Site site) {
  const Call call(site);
  return log2(operand) * std::numbers::ln2;
}

Value sqrt(const Value& operand, Site site) {
  const Call call(site);
  const Value rough = exp2(log2(operand) * 0.5);
  const Value refined = multiply_add(multiply_add(-rough, rough, operand), 0.5 / rough, rough);
  return where(is_finite(refined), refined, rough);
}

Value sin(const Value& operand) { return shifted_sine(operand, 0); }
Value cos(const Value& operand) { return shifted_sine(operand, 0.5); }

Value pow(const Value& base, const Value& exponent) {
  const Value magnitude = exp2(exponent * log2(where(floor(exponent) == exponent, absolute(base), base)));
  const Value power = where((base < 0.0) & is_odd(exponent), -magnitude, magnitude);
  return where((exponent == 0.0) | (base == 1.0), 1.0, power);
}

Value floor(const Value& operand) {
  const Value nearest = round(operand);
  return where(nearest > operand, nearest - 1.0, nearest);
}

Value round(const Value& operand) {
  const Value shift = where(operand < 0.0, -all_whole, all_whole);
  return where(absolute(operand) < all_whole, operand + shift - shift, operand);
}

Value careful_divide(const Value& dividend, const Value& divisor) {
  const Value rough = dividend / divisor;
  const Value refined = multiply_add(multiply_add(-rough, divisor, dividend), 1.0 / divisor, rough);
  return where(is_finite(refined), refined, rough);
}

Value floor_divide(const Value& dividend, const Value& divisor) {
  if (numeric::is_float(dividend.dtype())) {
    // A quotient just short of a whole number may have been rounded up to it.
    const Value quotient = floor(careful_divide(dividend, divisor));
    const Value rest = rest_after(quotient, dividend, divisor);
    return where(where(divisor < 0.0, -rest, rest) < 0.0, quotient - 1.0, quotient);
  }
  const Value zero = literal(0, divisor.dtype());
  const Value safe = divisor | convert(divisor == zero, divisor.dtype());
  const Value quotient = dividend / safe;
  const Value rounded_up = (quotient * safe != dividend) & ((dividend ^ safe) < zero);
  return where(divisor == zero, zero, quotient - convert(rounded_up, quotient.dtype()));
}

Value modulo(const Value& dividend, const Value& divisor) {
  const Value quotient = floor_divide(dividend, divisor);
  if (numeric::is_float(dividend.dtype())) return rest_after(quotient, dividend, divisor);
  const Value zero = literal(0, divisor.dtype());
  return where(divisor == zero, zero, dividend - quotient * divisor);
}

Value shift_right_unsigned(const Value& operand, int bits) { return operand >> bits & static_cast<int>(~0U >> bits); }

}  // namespace warpkiln::lang
