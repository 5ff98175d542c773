#pragma once

#include "passes/cpu/vectorise/loops.h"

namespace warpkiln::passes::cpu {

/// Fills `result` from a tile of type `source`, as the op `reduce` does.
void reduce(Loops& loops, ir::Opcode combine, const ir::Type& source, const VectorAt& vector_at,
            const StoredTile& result);

/// A scalar: whether a tile of booleans holds a true.
ir::Value any_true(Loops& loops, const ir::Type& source, const VectorAt& vector_at);

}  // namespace warpkiln::passes::cpu
