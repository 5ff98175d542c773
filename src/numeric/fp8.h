#pragma once

#include "warpkiln/dtype.h"

namespace warpkiln::numeric {

/// The 8-bit floats that dots take. f16 and bf16 both hold all their values.
constexpr bool is_fp8(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

}  // namespace warpkiln::numeric
