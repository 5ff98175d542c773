// Questions about ops that several passes ask.
#pragma once

#include <algorithm>

#include "ir/ir.h"
#include "numeric/dtype.h"

namespace warpkiln::passes {

inline bool is_loop(const ir::Op& op) { return op.code == ir::Opcode::for_range || op.code == ir::Opcode::while_loop; }

/// A loop, a branch or `once`.
inline bool is_control(const ir::Op& op) { return info(op.code).effect == ir::Effect::regions; }

/// Of a `load`, `fill` or `store`.
inline bool has_finder(const ir::Op& op) { return !op.regions.empty(); }

/// Whether each row of a tensor is made of whole, aligned pieces of 16 bytes, which is what copy engines move.
inline bool suits_copy_engines(const ir::Type& tensor) {
  return tensor.alignment > 0 && tensor.alignment * numeric::bytes(tensor.element) % 16 == 0;
}

/// Whether the value is an operand of the op, or of any op inside it.
inline bool uses(const ir::Op& op, ir::Value value) {
  return any_within(op, [&](const ir::Op& at) { return std::ranges::count(at.operands, value) > 0; });
}

}  // namespace warpkiln::passes
