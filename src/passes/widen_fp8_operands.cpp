// An operand is widened where it is made, so one that a loop reuses is widened once. A second operand goes to shared
// memory, where a transpose costs nothing, so it is widened before any. A first one is widened after, as it then stays
// in registers.
#include <map>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "numeric/fp8.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "target/fp8_operands.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

class OperandWidener {
 public:
  OperandWidener(Kernel& kernel, const target::Target& target) : kernel_(kernel), target_(target) {}

  bool run() {
    const std::vector<const Op*> made_by = definitions(kernel_);
    walk(kernel_.body, [&](const Op& op) {
      for (const int side : {0, 1}) {
        if (!widens(op, side)) continue;
        Value tile = op.operands[side];
        wanted_[tile].insert(wide_type(op, side));
        while (made_by[tile.id] != nullptr && only_views(*made_by[tile.id])) {
          if (side == 0 && made_by[tile.id]->code == Opcode::transpose) break;
          seen_through_.emplace(tile, wide_type(op, side));
          tile = made_by[tile.id]->operands[0];
          wanted_[tile].insert(wide_type(op, side));
        }
      }
    });
    if (wanted_.empty()) return false;
    rewrite(kernel_.body);
    remove_dead_code(kernel_, target_);
    return true;
  }

 private:
  [[nodiscard]] bool widens(const Op& op, int side) const {
    return op.code == Opcode::dot && numeric::is_fp8(kernel_.type(op.operands[side]).element) &&
           !target::multiplies_fp8(target_, kernel_.type(op.operands[0]), kernel_.type(op.operands[1]),
                                   kernel_.attributes.count("warps"));
  }

  [[nodiscard]] DType wide_type(const Op& dot, int side) const {
    const DType other = kernel_.type(dot.operands[1 - side]).element;
    return numeric::is_fp8(other) ? DType::f16 : other;
  }

  void rewrite(Block& block) {
    Builder builder(kernel_, block);
    std::vector<Op> ops = std::exchange(block.ops, {});
    for (const Value argument : block.arguments) add_twins(builder, argument, nullptr);
    for (Op& op : ops) {
      for (Block& region : op.regions) rewrite(region);
      Values operands = op.operands;
      for (const int side : {0, 1}) {
        if (widens(op, side)) operands[side] = twins_.at({operands[side], wide_type(op, side)});
      }
      builder.append({op.code, std::move(operands), op.results, op.attributes, std::move(op.regions)});
      for (const Value result : op.results) add_twins(builder, result, only_views(op) ? &op : nullptr);
    }
  }

  void add_twins(Builder& builder, Value tile, const Op* view) {
    if (!wanted_.contains(tile)) return;
    for (const DType wide : wanted_.at(tile)) {
      const bool of_twin = view != nullptr && seen_through_.contains({tile, wide});
      twins_[{tile, wide}] =
          of_twin ? builder.value(view->code, builder.type(tile).with(wide), {twins_.at({view->operands[0], wide})})
                  : builder.convert(tile, wide);
    }
  }

  Kernel& kernel_;
  const target::Target& target_;
  std::map<Value, std::set<DType>> wanted_;
  std::set<std::pair<Value, DType>> seen_through_;  ///< Views whose twin is the same view of their operand's twin.
  std::map<std::pair<Value, DType>, Value> twins_;
};

}  // namespace

bool widen_fp8_operands(Kernel& kernel, const target::Target& target) {
  // A CPU keeps every narrow tile as f32 anyway.
  return target.is_gpu() && OperandWidener(kernel, target).run();
}

}  // namespace warpkiln::passes
