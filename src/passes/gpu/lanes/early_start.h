// A kernel that starts while the one before it still runs: Hopper's programmatic dependent launch.
#pragma once

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

bool starts_early(const Lowering& lowering);

/// The op of a team's program before which it must wait for the earlier kernel: the first that uses global memory.
/// Null if there is none, or the kernel does not start early.
const ir::Op* first_to_wait(const Lowering& lowering, const ir::Block& program);

void prefetch_tensor_maps(ir::Builder& prologue);
/// A kernel that does not start early is about to load the tile anyway, and drops the hint.
void lower_prefetch(Lowering& lowering, const ir::Op& op);

}  // namespace warpkiln::passes::lanes
