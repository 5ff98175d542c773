// Questions about ops that several passes ask.
#pragma once

#include <algorithm>

#include "ir/ir.h"
#include "numeric/dtype.h"
#include "support/integers.h"

namespace warpkiln::passes {

inline bool is_loop(const ir::Op& op) { return op.code == ir::Opcode::for_range || op.code == ir::Opcode::while_loop; }

/// A loop, a branch or `once`.
inline bool is_control(const ir::Op& op) { return info(op.code).effect == ir::Effect::regions; }

/// The operands and region arguments of a loop, and any yield, end with one value for each of their op's results.
template <typename List>
auto& of_result(List& values, const ir::Op& op, int result) {
  return values[length(values) - length(op.results) + result];
}

/// Whether the result is the operand's own elements, at most turned over.
inline bool only_views(const ir::Op& op) {
  return op.code == ir::Opcode::transpose || op.code == ir::Opcode::in_registers;
}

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
