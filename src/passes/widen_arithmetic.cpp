#include <algorithm>
#include <utility>

#include "ir/builder.h"
#include "numeric/element.h"
#include "passes/passes.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

bool is_conversion(const Op& op) { return op.code == Opcode::convert || op.code == Opcode::round_to; }

bool is_narrow(const Kernel& kernel, Value value) { return numeric::is_narrow_float(kernel.type(value).element); }

bool needs_widening(const Kernel& kernel, const Op& op) {
  if (!is_elementwise(op.code) && op.code != Opcode::reduce && op.code != Opcode::constant) return false;
  const auto any_of_op = [&](const auto& holds) {
    return holds(op.result()) || std::any_of(op.operands.begin(), op.operands.end(), holds);
  };
  if (is_conversion(op) && any_of_op([&](Value value) { return kernel.type(value).element == DType::f32; }))
    return false;
  return any_of_op([&](Value value) { return is_narrow(kernel, value); });
}

void widen(Builder& builder, Op op) {
  const Kernel& kernel = builder.kernel();
  for (Value& operand : op.operands) {
    if (is_conversion(op) || is_narrow(kernel, operand)) operand = builder.convert(operand, DType::f32);
  }
  const Value result = op.result();
  if (is_conversion(op) || !is_narrow(kernel, result)) return builder.append(std::move(op));

  const Type& type = kernel.type(result);
  if (op.code == Opcode::constant) {
    // The narrowing below may be skipped, and the constant must not change with it.
    op.attributes.set("value", numeric::round_to(op.attributes.real("value"), type.element));
  }
  const Value wide = builder.value(op.code, type.with(DType::f32), op.operands, op.attributes);
  builder.append({Opcode::convert, {wide}, {result}});
}

}  // namespace

bool widen_arithmetic(Kernel& kernel, const target::Target& /*target*/) {
  bool changed = false;
  rewrite_ops(kernel, kernel.body, [&](Builder& builder, Op op) {
    if (!needs_widening(kernel, op)) return builder.append(std::move(op));
    widen(builder, std::move(op));
    changed = true;
  });
  return changed;
}

}  // namespace warpkiln::passes
