// Functions that are built from the IR's few.
#pragma once

#include "lang/value.h"

namespace warpkiln::lang {

Value clamp(const Value& operand, const Value& least, const Value& most);
Value exp(const Value& operand);
/// To about 2^-19 of the result, near 0 too.
Value tanh(const Value& operand);
/// Of an i32, shifting zeros in.
Value shift_right_unsigned(const Value& operand, int bits);

}  // namespace warpkiln::lang
