#pragma once

#include <optional>
#include <string_view>

#include "warpkiln/dtype.h"

namespace warpkiln::numeric {

/// Bits that one element takes in memory. A boolean takes a byte.
int bits(DType type);
inline int bytes(DType type) { return bits(type) / 8; }
bool is_float(DType type);
inline bool is_narrow_float(DType type) { return is_float(type) && bits(type) < 32; }

/// The enumerator's own name, but "bool" for `boolean`.
std::string_view name(DType type);
std::optional<DType> dtype_named(std::string_view name);

}  // namespace warpkiln::numeric
