#pragma once

#include "lang/value.h"

namespace warpkiln::lang {

/// Adds a tile to an aligned tensor of f32. Any blocks may add to one element, in any order, and subnormal numbers may
/// count as 0. What lies outside the tensor is dropped, and no coordinate may be negative.
///
/// It takes a copy engine that can add, as sm_90a's does, and 16 rows of the tile for each warp.
void accumulate(const GlobalTensor& tensor, const Coordinates& at, const Value& tile);

}  // namespace warpkiln::lang
