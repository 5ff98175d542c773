#pragma once

#include "lang/value.h"

namespace warpkiln::lang {

/// The first half of a `scaled_dot`, for a kernel that does it ahead of the second: each code's value times its i32
/// scale. `dtype` must hold them all.
Value unpack(const Scaled& operand, DType dtype);

}  // namespace warpkiln::lang
