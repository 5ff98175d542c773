#include <numbers>
#include <utility>

#include "ir/builder.h"
#include "passes/passes.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

/// 1 - 2 / (e^2x + 1) cancels near 0, where a few terms of the series are enough.
void expand(Builder& builder, const Op& op) {
  const Value operand = op.operands[0];
  const auto number = [&](double value) { return builder.constant(builder.type(operand), value); };
  const auto multiply_add = [&](Value left, Value right, double addend) {
    return builder.apply(Opcode::multiply_add, {left, right, number(addend)});
  };
  const Value square = builder.apply(Opcode::multiply, {operand, operand});
  const Value terms = multiply_add(multiply_add(square, number(2.0 / 15), -1.0 / 3), square, 1);
  const Value series = builder.apply(Opcode::multiply, {operand, terms});

  const Value power = builder.apply(Opcode::exp2, {builder.apply(Opcode::multiply, operand, 2 * std::numbers::log2e)});
  const Value inverse = builder.apply(Opcode::divide, {number(1), builder.apply(Opcode::add, power, 1)});
  const Value closed = multiply_add(inverse, number(-2), 1);
  builder.append({Opcode::select, {builder.apply(Opcode::less, square, 0.025), series, closed}, op.results});
}

}  // namespace

bool expand_tanh(Kernel& kernel, const target::Target& target) {
  bool changed = false;
  rewrite_ops(kernel, kernel.body, [&](Builder& builder, Op op) {
    if (op.code != Opcode::tanh || (target.rough_tanh && op.attributes.has("rough")))
      return builder.append(std::move(op));
    expand(builder, op);
    changed = true;
  });
  return changed;
}

}  // namespace warpkiln::passes
