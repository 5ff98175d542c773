#pragma once

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// Copies a shared tile of bytes whose rows lie together to one laid out by `target::fp8_shared_layout`. The team's
/// warps share out the columns.
void transpose_bytes(Lowering& lowering, const SharedTile& from, const SharedTile& to);

}  // namespace warpkiln::passes::lanes
