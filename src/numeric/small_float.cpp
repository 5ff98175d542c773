#include "numeric/small_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace warpkiln::numeric {
namespace {

/// The exponent of the smallest normal number, which the subnormals share.
int least_exponent(const SmallFloat& format) { return 2 - (1 << (format.exponent_bits - 1)); }

std::uint32_t sign_bit(const SmallFloat& format) { return 1U << (format.exponent_bits + format.fraction_bits); }

int exponent_of(const SmallFloat& format, double magnitude) {
  return magnitude == 0 ? least_exponent(format) : std::max(std::ilogb(magnitude), least_exponent(format));
}

}  // namespace

double SmallFloat::decode(std::uint32_t code) const {
  const double sign = (code & sign_bit(*this)) != 0 ? -1 : 1;
  code &= sign_bit(*this) - 1;
  if (code > largest_code) {
    return code == infinity_code ? sign * std::numeric_limits<double>::infinity()
                                 : std::numeric_limits<double>::quiet_NaN();
  }
  const std::uint32_t doublings = std::max(code >> fraction_bits, 1U) - 1;
  const std::uint32_t steps = code - (doublings << fraction_bits);
  return sign * std::ldexp(steps, least_exponent(*this) + static_cast<int>(doublings) - fraction_bits);
}

std::uint32_t SmallFloat::encode(double value) const {
  if (std::isnan(value)) return nan_code;
  const std::uint32_t sign = std::signbit(value) ? sign_bit(*this) : 0;
  const std::uint32_t overflow = saturates ? largest_code : infinity_code;
  if (std::isinf(value)) return sign | overflow;

  // Codes count up with the magnitude, so a fraction that rounds up to 2 carries into the exponent by itself.
  const int exponent = exponent_of(*this, std::abs(value));
  const auto steps = static_cast<std::uint32_t>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  const std::uint32_t code = (static_cast<std::uint32_t>(exponent - least_exponent(*this)) << fraction_bits) + steps;
  return sign | (code > largest_code ? overflow : code);
}

double SmallFloat::spacing_at(double magnitude) const {
  return std::ldexp(1.0, exponent_of(*this, magnitude) - fraction_bits);
}

}  // namespace warpkiln::numeric
