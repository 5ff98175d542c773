// Like each header here, it has what only the library's own kernels use. The rest is in "warpkiln/lang.h".
#pragma once

#include <cstdint>

#include "warpkiln/lang.h"  // IWYU pragma: export

namespace warpkiln::lang {

/// A scalar of an integer type, or a boolean.
Value literal(std::int64_t number, DType dtype);

/// Leaves `columns` sums for each row: see `reduce`.
inline Value partial_sums(const Value& tile, int columns) { return reduce(tile, Combine::add, 1, columns); }

/// An integer or a boolean as an f32, and a float as it is.
Value as_float(const Value& operand);

}  // namespace warpkiln::lang
