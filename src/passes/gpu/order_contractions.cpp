// See target/fp8_operands.h for why there is an order to choose. The second operand is settled first. The first then
// gets its layout where it is made, not where it is used: a loop may carry it from one to the other, and nothing should
// come between two dots that start together.
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "ir/builder.h"
#include "numeric/fp8.h"
#include "passes/gpu/homes.h"
#include "passes/gpu/slots.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "target/fp8_operands.h"
#include "target/fragments.h"

namespace warpkiln::passes {
namespace {

using namespace ir;
using layout::Layout;

bool runs_along(const Type& shared, int axis) {
  return shared.layout->offsets.at(1) == (axis == 0 ? layout::Point{1, 0} : layout::Point{0, 1});
}

class ContractionOrderer {
 public:
  explicit ContractionOrderer(Kernel& kernel) : kernel_(kernel), warps_(kernel.attributes.count("warps")) {}

  bool run() {
    if (kernel_.attributes.count_or("producer_warps", 0) > 0) find_relayed_slots();
    rewrite_ops(kernel_, kernel_.body, [&](Builder& builder, Op op) {
      if (is_fp8_dot(op)) settle_shared_operands(builder, op);
      if (op.code == Opcode::to_shared || op.code == Opcode::from_shared || op.code == Opcode::transpose)
        sources_[op.result()] = op;
      builder.append(std::move(op));
    });
    walk_and_edit(kernel_.body, [&](Op& op) {
      if (!ring_of(kernel_, op) || !relayed_.contains(op.result())) return;
      const target::ContractionOrder& order = relayed_.at(op.result());
      op.attributes.set("order", Integers(order.begin(), order.end()));
    });
    if (!wanted_.empty()) settle_register_operands();
    return changed_;
  }

 private:
  [[nodiscard]] bool is_fp8_dot(const Op& op) const {
    return op.code == Opcode::dot && op.attributes.count("matrix_unit") != 0 &&
           numeric::is_fp8(kernel_.type(op.operands[0]).element);
  }

  /// Producers can transpose the tiles of a ring on their way, if all of them are wanted only so.
  void find_relayed_slots() {
    std::vector<int> uses(kernel_.types.size());
    std::set<Value> second_operands;
    walk(kernel_.body, [&](const Op& op) {
      for (const Value operand : op.operands) ++uses[operand.id];
      if (is_fp8_dot(op)) second_operands.insert(op.operands[1]);
    });
    std::set<Value> other_rings;
    walk(kernel_.body, [&](const Op& op) {
      const Value ring = ring_of(kernel_, op);
      if (ring && (uses[op.result().id] != 1 || !second_operands.contains(op.result()))) other_rings.insert(ring);
    });
    walk(kernel_.body, [&](const Op& op) {
      const Value ring = ring_of(kernel_, op);
      if (ring && !other_rings.contains(ring)) relayed_[op.result()] = target::natural_order;
    });
  }

  Value in_registers(Builder& builder, Value shared) const {
    const Type& type = kernel_.type(shared);
    return builder.value(Opcode::from_shared,
                         type.with(Kind::value).with(target::register_layout(type.extents(), warps_)), {shared});
  }

  void settle_shared_operands(Builder& builder, Op& dot) {
    changed_ = true;
    Value& a = dot.operands[0];
    Value& b = dot.operands[1];
    if (!kernel_.type(a).is_tile() && !runs_along(kernel_.type(a), 1)) a = in_registers(builder, a);
    const Type& left = kernel_.type(a);
    target::ContractionOrder order = left.is_tile() ? target::order_held(*left.layout) : target::natural_order;
    const Layout ordered = target::fp8_shared_layout(kernel_.type(b), order);
    if (relayed_.contains(b)) {
      relayed_[b] = order;
      kernel_.type(b) = kernel_.type(b).with(ordered);
    } else if (!lay_out_anew(b, ordered)) {
      if (runs_along(kernel_.type(b), 0)) {
        order = target::natural_order;
      } else {
        b = builder.value(Opcode::to_shared, kernel_.type(b).with(ordered), {in_registers(builder, b)});
      }
    }
    if (left.is_tile()) wanted_[dot.result()] = target::fp8_operand_layout(left.extents(), warps_, order);
  }

  /// Succeeds if threads write the shared tile, as then they can write it in any layout. It has no other reader.
  bool lay_out_anew(Value shared, const Layout& wanted) {
    const auto source = sources_.find(shared);
    if (source == sources_.end()) return false;
    const Op& op = source->second;
    if (op.code == Opcode::transpose && !lay_out_anew(op.operands[0], layout::transpose(wanted))) return false;
    kernel_.type(shared) = kernel_.type(shared).with(wanted);
    return true;
  }

  void settle_register_operands() {
    const Homes homes(kernel_);
    std::map<Value, Layout> by_home;
    walk(kernel_.body, [&](const Op& op) {
      if (is_fp8_dot(op) && wanted_.contains(op.result()))
        by_home.emplace(homes.of(op.operands[0]), wanted_.at(op.result()));
    });
    std::map<Value, Type> before;
    for (Value value{0}; value.id < length(kernel_.types); ++value.id) {
      const auto home = by_home.find(homes.of(value));
      if (home != by_home.end())
        before[value] = std::exchange(kernel_.type(value), kernel_.type(value).with(home->second));
    }

    rewrite_ops(kernel_, kernel_.body, [&](Builder& builder, Op op) {
      if (op.code == Opcode::yield || is_control(op)) return builder.append(std::move(op));
      for (int index = 0; index < length(op.operands); ++index) {
        Value& operand = op.operands[index];
        if (!before.contains(operand)) continue;
        operand = in_layout(builder, operand,
                            index == 0 && is_fp8_dot(op) ? wanted_.at(op.result()) : *before.at(operand).layout);
      }
      if (op.results.size() != 1 || !before.contains(op.result())) return builder.append(std::move(op));
      const Type made = before.at(op.result());
      make_in_new_layout(builder, std::move(op), made);
    });
  }

  static Value in_layout(Builder& builder, Value tile, const Layout& wanted) {
    if (layout::equivalent(*builder.type(tile).layout, wanted)) return tile;
    return builder.value(Opcode::convert_layout, builder.type(tile).with(wanted), {tile});
  }

  /// `op` gave a tile of the type `made`, and its result now has another layout.
  void make_in_new_layout(Builder& builder, Op op, const Type& made) const {
    const Layout& wanted = *kernel_.type(op.result()).layout;
    const bool narrows = op.code == Opcode::convert || op.code == Opcode::round_to;
    const auto source = op.code == Opcode::convert_layout ? sources_.find(op.operands[0]) : sources_.end();
    if (source != sources_.end() && source->second.code == Opcode::from_shared) {
      op = {Opcode::from_shared, source->second.operands, op.results};
    } else if (narrows && wanted.lanes == made.layout->lanes) {
      // Whole registers are renamed for nothing, and the narrowing then packs them as they are wanted.
      op.operands[0] = in_layout(builder, op.operands[0], wanted);
    } else if (op.code != Opcode::from_shared && op.code != Opcode::load && op.code != Opcode::unpack &&
               op.code != Opcode::convert_layout) {
      op = {Opcode::convert_layout, {builder.value(op.code, made, op.operands, op.attributes)}, op.results};
    }
    builder.append(std::move(op));
  }

  Kernel& kernel_;
  int warps_;
  std::map<Value, Op> sources_;     ///< The `to_shared`, `from_shared` or `transpose` that gives a value.
  std::map<Value, Layout> wanted_;  ///< By a dot's result, the layout of its first operand.
  std::map<Value, target::ContractionOrder> relayed_;
  bool changed_ = false;
};

}  // namespace

bool order_contractions(Kernel& kernel, const target::Target& /*target*/) { return ContractionOrderer(kernel).run(); }

}  // namespace warpkiln::passes
