#pragma once

#include "ir/ir.h"
#include "sim/machine.h"

namespace warpkiln::sim {

/// Runs an op that has no regions. What not every GPU has goes to the block's instruction set.
Step run_operation(Warp& warp, const ir::Op& op);

}  // namespace warpkiln::sim
