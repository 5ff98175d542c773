// A dot's sums stay in their registers only if no branch gives them. Otherwise NVIDIA's driver keeps a second copy, and
// moves them all there and back in each trip of a loop. Multiplying by 1 is cheaper:
//
//   sums = if_any(...) { sums x broadcast(factors) } else { sums }
//
// becomes
//
//   sums = sums x broadcast(if_any(...) { factors } else { 1 })
#include <set>
#include <utility>

#include "ir/builder.h"
#include "passes/passes.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

const Op* find_in(const Block& block, Opcode code, Value result) {
  for (const Op& op : block.ops) {
    if (op.code == code && op.result() == result) return &op;
  }
  return nullptr;
}

/// What scales this result in the first region, if the second gives it unscaled.
Value factors_of(const Kernel& kernel, const Op& vote, int result) {
  const Block& taken = vote.regions[0];
  const Op* product = find_in(taken, Opcode::multiply, taken.ops.back().operands[result]);
  if (product == nullptr || product->operands[0] != vote.regions[1].ops.back().operands[result]) return {};
  const Op* spread = find_in(taken, Opcode::broadcast, product->operands[1]);
  return spread != nullptr && kernel.type(spread->operands[0]).is_tile() ? spread->operands[0] : Value();
}

}  // namespace

bool scale_after_votes(Kernel& kernel, const target::Target& target) {
  std::set<Value> sums;
  walk(kernel.body, [&](const Op& op) {
    if (op.code == Opcode::dot && op.operands.size() == 3) sums.insert(op.operands[2]);
  });
  bool changed = false;
  rewrite_ops(kernel, kernel.body, [&](Builder& builder, Op op) {
    std::vector<Op> after;
    for (int result = 0; op.code == Opcode::if_any && result < length(op.results); ++result) {
      const Value scaled = op.results[result];
      const Value factors = sums.contains(scaled) ? factors_of(kernel, op, result) : Value();
      if (!factors) continue;
      op.regions[0].ops.back().operands[result] = factors;
      const Value unscaled =
          std::exchange(op.regions[1].ops.back().operands[result], builder.constant(kernel.type(factors), 1));
      op.results[result] = kernel.make_value(kernel.type(factors));
      const Value spread = kernel.make_value(kernel.type(scaled));
      after.push_back({Opcode::broadcast, {op.results[result]}, {spread}});
      after.push_back({Opcode::multiply, {unscaled, spread}, {scaled}});
      changed = true;
    }
    builder.append(std::move(op));
    for (Op& scaling : after) builder.append(std::move(scaling));
  });
  if (changed) remove_dead_code(kernel, target);
  return changed;
}

}  // namespace warpkiln::passes
