// Each pass is one file and one function, which returns whether it changed the kernel. pipeline.cpp orders them.
#pragma once

#include "ir/ir.h"
#include "target/target.h"

namespace warpkiln::passes {

// At any level.

/// Folds integer constants and known branches, shares equal pure ops, and removes dead code.
bool simplify(ir::Kernel& kernel, const target::Target& target);
/// Removes ops, and results of loops and branches, that nothing written depends on.
bool remove_dead_code(ir::Kernel& kernel, const target::Target& target);

// Tile IR.

}  // namespace warpkiln::passes
