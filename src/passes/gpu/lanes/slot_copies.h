// The ways in which a `fill`'s tile gets into its slot. rings.h says which slot that is, and when it is free.
#pragma once

#include <functional>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// By TMA, from one thread. The copies arrive at the slot's own one of the `barriers`.
void copy_by_boxes(Lowering& lowering, const ir::Op& fill, const ir::Type& tile, const SharedTile& slot,
                   ir::Value barriers, bool evict_first);

/// Each thread of the team moves 16 bytes at a time: if `asynchronous`, by cp.async.
void copy_by_threads(Lowering& lowering, const ir::Op& fill, const ir::Type& tile, const SharedTile& slot,
                     bool asynchronous);

/// Starts to read a thread's part of the `fill`'s tile into `waiting`, a private buffer.
void read_into_registers(Lowering& lowering, const ir::Op& fill, const layout::Layout& carrier, ir::Value waiting);
/// Writes that part to the slot.
void write_from_registers(Lowering& lowering, const SharedTile& slot, const layout::Layout& carrier, ir::Value waiting);

/// Each warp starts one copy, of its share of the rows. The mover cannot start before a tensor's first row or column,
/// so such a tile is left to `otherwise`.
void copy_by_mover(Lowering& lowering, const ir::Op& fill, const ir::Type& tile, const SharedTile& slot,
                   const std::function<void()>& otherwise);

}  // namespace warpkiln::passes::lanes
