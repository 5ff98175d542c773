// Like each header here, it has what only the library's own kernels use. The rest is in "warpkiln/lang.h".
#pragma once

#include <cstdint>

#include "warpkiln/lang.h"  // IWYU pragma: export

namespace warpkiln::lang {

/// A scalar of an integer type, or a boolean.
Value literal(std::int64_t number, DType dtype);

/// Leaves `columns` sums for each row: see `reduce`.
inline Value partial_sums(const Value& tile, int columns) { return reduce(tile, Combine::add, 1, columns); }

/// Of an f32, to 2^-16 of the result, which some targets do in one instruction.
Value rough_tanh(const Value& operand);

/// An integer or a boolean as an f32, and a float as it is.
Value as_float(const Value& operand);

}  // namespace warpkiln::lang
