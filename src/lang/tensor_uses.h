#pragma once

#include <vector>

#include "ir/ir.h"

namespace warpkiln::lang {

/// What a kernel does with one of its arguments.
struct TensorUse {
  bool is_read = false;
  bool is_written = false;
  /// Every tile of it starts at a column that is a multiple of this power of two. 0 if it has no tiles.
  int column_multiple = 0;
};

/// For each argument of verified Tile IR. Throws `ArgumentError` if a tensor is both read and written: loads run ahead
/// of their place in the program, and would miss the stores before them.
std::vector<TensorUse> tensor_uses(const ir::Kernel& kernel);

}  // namespace warpkiln::lang
