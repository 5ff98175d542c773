#include "passes/gpu/slots.h"

#include <algorithm>

namespace warpkiln::passes {

using namespace ir;

Value ring_of(const Kernel& kernel, const Op& op) {
  return op.code == Opcode::load && kernel.type(op.operands.back()).kind == Kind::ring ? op.operands.back() : Value();
}

Value filled_ring(const Op& op) {
  if (op.code == Opcode::if_else && op.attributes.has("prefetch")) return filled_ring(*(op.regions[0].ops.end() - 2));
  return op.code == Opcode::fill ? op.operands.back() : Value();
}

Slots::Slots(const Kernel& kernel) {
  walk(kernel.body, [&](const Op& op) {
    if (op.code == Opcode::ring) depths_[op.result()] = op.attributes.count("depth");
    if (op.attributes.has("guest")) guest_ = op.result();
    if (op.attributes.has("host")) host_ = op.result();
    if (op.attributes.has("through_registers")) through_registers_.insert(op.operands.back());
    if (ring_of(kernel, op)) slot_of_[op.result()] = op.result();
    if (op.code == Opcode::transpose && slot_of_.contains(op.operands[0])) {
      slot_of_[op.result()] = slot_of_.at(op.operands[0]);
    }
  });
}

bool Slots::reads(const Op& op, Value slot) const {
  return op.code != Opcode::transpose && std::any_of(op.operands.begin(), op.operands.end(), [&](Value operand) {
           const auto found = slot_of_.find(operand);
           return found != slot_of_.end() && found->second == slot;
         });
}

}  // namespace warpkiln::passes
