#pragma once

#include <span>

#include "ir/argument.h"
#include "ir/ir.h"

namespace warpkiln::sim {

/// Runs Tile IR on host memory, one block after another. It is the meaning of the tile language, and every pass's
/// oracle. An index out of bounds, or an argument that breaks what its type promises, is an `ArgumentError`.
void interpret(const ir::Kernel& kernel, int blocks, std::span<const ir::Argument> arguments);

}  // namespace warpkiln::sim
