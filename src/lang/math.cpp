#include "lang/math.h"

#include <numbers>

namespace warpkiln::lang {

using std::numbers::log2e;

Value clamp(const Value& operand, const Value& least, const Value& most) {
  return minimum(maximum(operand, least), most);
}

Value exp(const Value& operand) { return exp2(operand * log2e); }

Value tanh(const Value& operand) {
  // The closed form cancels near 0, where a few terms of the series are enough.
  const Value square = operand * operand;
  const Value series = multiply_add(multiply_add(square, 2.0 / 15, -1.0 / 3), square, 1.0);
  const Value closed = multiply_add(1.0 / (exp2(operand * (2 * log2e)) + 1.0), -2.0, 1.0);
  return where(square < 0.025, operand * series, closed);
}

Value shift_right_unsigned(const Value& operand, int bits) { return operand >> bits & static_cast<int>(~0U >> bits); }

}  // namespace warpkiln::lang
