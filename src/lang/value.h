// Like each header here, it has what only the library's own kernels use. The rest is in "warpkiln/lang.h".
#pragma once

#include <cstdint>

#include "warpkiln/lang.h"  // IWYU pragma: export

namespace warpkiln::lang {

/// A scalar of an integer type, or a boolean.
Value literal(std::int64_t number, DType dtype);

}  // namespace warpkiln::lang
