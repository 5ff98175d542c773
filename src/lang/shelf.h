// A place out of registers for one tile of f32 that is seldom needed. Only NVIDIA's and AMD's targets have it.
#pragma once

#include "lang/value.h"

namespace warpkiln::lang {

/// All the tiles that a kernel shelves have one shape.
void shelve(const Value& tile);
/// The tile that was shelved last.
Value unshelve(int rows, int columns);

}  // namespace warpkiln::lang
