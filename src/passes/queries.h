// Questions about ops that several passes ask.
#pragma once

#include <algorithm>

#include "ir/ir.h"

namespace warpkiln::passes {

inline bool is_loop(const ir::Op& op) { return op.code == ir::Opcode::for_range || op.code == ir::Opcode::while_loop; }

/// Whether the value is an operand of the op, or of any op inside it.
inline bool uses(const ir::Op& op, ir::Value value) {
  return any_within(op, [&](const ir::Op& at) { return std::ranges::count(at.operands, value) > 0; });
}

}  // namespace warpkiln::passes
