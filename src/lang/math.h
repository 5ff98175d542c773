// Functions that are built from the IR's few.
#pragma once

#include "lang/value.h"

namespace warpkiln::lang {

/// To about 2^-22, like the next.
Value sin(const Value& operand);
Value cos(const Value& operand);
/// Of floats, with C's special cases.
Value pow(const Value& base, const Value& exponent);

Value floor(const Value& operand);
/// Halves go to the even neighbour.
Value round(const Value& operand);
/// Of floats. Unlike `/`, it is exact where the quotient is, which matters before a `floor`.
Value careful_divide(const Value& dividend, const Value& divisor);
/// Rounds down, as in Python. An integer divided by 0 is 0.
Value floor_divide(const Value& dividend, const Value& divisor);
/// Has the divisor's sign. An integer modulo 0 is 0.
Value modulo(const Value& dividend, const Value& divisor);

/// Of an i32, shifting zeros in.
Value shift_right_unsigned(const Value& operand, int bits);

}  // namespace warpkiln::lang
