// A kernel that starts while the one before it still runs: Hopper's programmatic dependent launch.
#pragma once

#include <set>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

bool starts_early(const Lowering& lowering);

/// Where a team waits for the earlier kernel: before its first use of global memory. The assembler lifts a wait to the
/// last branch, over any arithmetic that could have been done while waiting. So the waits go inside branches and
/// `while_loop`s. All but the first that a warp meets pass at once.
struct LaunchWaits {
  std::set<const ir::Op*> before;
  bool at_the_end = false;  ///< The next kernel waits only for this one, which therefore must not end first.
};

/// None if the kernel does not start early.
LaunchWaits place_waits(const Lowering& lowering, const ir::Block& program);

/// Prefetches the tensor maps, and lets the next kernel start if it may do so at once.
void prepare_early_start(const Lowering& lowering, ir::Builder& prologue);
/// A kernel that does not start early is about to load the tile anyway, and drops the hint.
void lower_prefetch(Lowering& lowering, const ir::Op& op);

}  // namespace warpkiln::passes::lanes
