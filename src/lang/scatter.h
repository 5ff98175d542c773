// Atomic updates of a tensor of i32, by an index for each element of a tile. Indices count from the tensor's first
// element, and must be in bounds unless the value is 0, which is skipped.
#pragma once

#include "lang/memory.h"

namespace warpkiln::lang {

void scatter_maximum(const GlobalTensor& tensor, const Value& indices, const Value& values);
/// Adds to the 64-bit integer whose low word is at the index, and whose high word follows.
void scatter_add(const GlobalTensor& tensor, const Value& indices, const Value& values);

}  // namespace warpkiln::lang
