#pragma once

#include "passes/cpu/vectorise/loops.h"

namespace warpkiln::passes::cpu {

/// The op `unpack`. `codes` and `result` are row-major, and `scales` gives vectors of i32.
void unpack(Loops& loops, const StoredTile& codes, const VectorAt& scales, const StoredTile& result);

}  // namespace warpkiln::passes::cpu
