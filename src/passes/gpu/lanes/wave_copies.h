// How AMD's chips fill a slot: through each thread's registers, or with the tensor data mover.
#pragma once

#include <functional>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// Starts to read a thread's part of the `fill`'s tile into `waiting`, a private buffer.
void read_into_registers(Lowering& lowering, const ir::Op& fill, const layout::Layout& carrier, ir::Value waiting);
/// Writes that part to the slot.
void write_from_registers(Lowering& lowering, const SharedTile& slot, const layout::Layout& carrier, ir::Value waiting);

/// Each warp starts one copy, of its share of the rows. The mover cannot start before a tensor's first row or column,
/// so such a tile is left to `otherwise`.
void copy_by_mover(Lowering& lowering, const ir::Op& fill, const ir::Type& tile, const SharedTile& slot,
                   const std::function<void()>& otherwise);

}  // namespace warpkiln::passes::lanes
