// This file lowers control flow, and hands each op on tiles to its part. fragments.h says how a tile is held.
#include <numeric>
#include <set>
#include <utility>

#include "passes/gather.h"
#include "passes/gpu/lanes/registers.h"
#include "passes/passes.h"
#include "passes/scatter.h"
#include "passes/vulkan/products.h"
#include "passes/vulkan/tiles.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;
using namespace subgroups;

/// The values that some op takes from registers. A dot finds a loaded or transposed operand for itself.
std::set<Value> wanted_in_registers(const Kernel& kernel, const std::vector<const Op*>& defined) {
  std::vector<const Op*> ops;
  walk(kernel.body, [&](const Op& op) { ops.push_back(&op); });
  std::set<Value> wanted;
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    if (only_hands_on(kernel, **op) && !wanted.contains((*op)->result())) continue;
    for (int index = 0; index < length((*op)->operands); ++index) {
      const Value value = (*op)->operands[index];
      if ((*op)->code != Opcode::dot || index == 2) {
        wanted.insert(value);
      } else if (const Operand operand = trace_operand(kernel, defined, value, index); operand.load == nullptr) {
        wanted.insert(operand.tile);
      }
    }
  }
  return wanted;
}

/// Declares the arguments and the team, which all else needs.
Lowering& begin(Lowering& lowering) {
  for (const Value argument : lowering.source.body.arguments) {
    lowering.define(argument, lowering.kernel().make_value(lowering.source.type(argument)));
    lowering.block().arguments.push_back(lowering[argument]);
  }
  const int warps = lowering.source.attributes.count("warps");
  const int most = lowering.target.vulkan->most_warps;
  require(warps <= most, "a block on this device may have {} warps, but the schedule needs {}", most, warps);
  const Index thread = lowering.index(lowering.value(Opcode::thread_index, scalar_type(DType::i32)));
  lowering.team = {thread, thread / lowering.target.lanes, thread % lowering.target.lanes, warps};
  return lowering;
}

class SubgroupLowering {
 public:
  SubgroupLowering(const Kernel& source, const target::Target& target, Kernel& lowered)
      : source_(source),
        lowering_(source, target, lowered),
        fragments_(begin(lowering_), leading_matrix(source, target)) {}

  void run() {
    lower_block(source_.body);
    lowering_.finish(lowering_.team.warps);
  }

 private:
  /// Returns what the block yields.
  Values lower_block(const Block& block) {
    for (const Op& op : block.ops) {
      if (op.code == Opcode::yield) return lowered(op.operands);
      if (op.code == Opcode::in_registers) products_.hold_if_asked(op.result());
      if (!only_hands_on(source_, op) || wanted_.contains(op.result())) define(op.results, lower(op));
    }
    return {};
  }

  Values lower(const Op& op) {
    const auto operand = [&] { return lowering_[op.operands[0]]; };
    const auto from = [&] { return source_.type(op.operands[0]).shape; };
    const auto to = [&] { return source_.type(op.result()).shape; };
    if (is_scatter(source_, op)) return lower_scatter(op);
    switch (op.code) {
      case Opcode::ring: return {Value()};
      case Opcode::in_registers: return {operand()};
      case Opcode::iota: return {number_elements(fragments_, to(), op.attributes.count("axis"))};
      case Opcode::transpose: return {transpose_tile(fragments_, operand(), from())};
      case Opcode::unpack: return {unpack_tile(fragments_, op)};
      case Opcode::dot: return {products_.multiply(op)};
      case Opcode::load: return {load_tile(fragments_, op)};
      case Opcode::store: store_tile(fragments_, op); return {};
      case Opcode::sync: fragments_.meet(); return {};
      case Opcode::once: return lower_once(op);
      case Opcode::if_any: return lower_alike(op, Opcode::if_else, {vote(operand())});
      case Opcode::broadcast:
        return from().empty() ? lower_alike(op, op.code, {operand()})
                              : Values{broadcast_tile(fragments_, operand(), from(), to())};
      case Opcode::reduce:
        return {reduce_tile(fragments_, opcode_named(op.attributes.text("combine")).value(), operand(), from(), to())};
      case Opcode::gather: {
        const Values operands = lowered(op.operands);
        return {gather_by_lane(lowering_, operands[0], std::span(operands).subspan(1))};
      }
      case Opcode::local: {
        const Type zero = scalar_type(source_.type(op.result()).element);
        return {fragments_.make_table(zero.element, to()[0], [&](Builder& at, Index) { return at.constant(zero, 0); })};
      }
      default: return lower_alike(op, op.code, lowered(op.operands));
    }
  }

  /// The same op on vectors.
  Values lower_alike(const Op& op, Opcode code, Values operands) {
    std::vector<Block> regions;
    for (const Block& region : op.regions) {
      regions.push_back(lowering_.region(lane_types(region.arguments), [&](const Values& arguments) {
        define(region.arguments, arguments);
        return lower_block(region);
      }));
    }
    return lowering_.values(code, lane_types(op.results), std::move(operands), op.attributes, std::move(regions));
  }

  Values lower_scatter(const Op& op) {
    const Values operands = lowered(op.operands);
    const std::vector<Place> places = fragments_.places(source_.type(op.operands[1]).shape);
    for (int at = 0; at < length(places); ++at) {
      lowering_.if_then(places[at].is_first, [&] {
        const Value index = lowering_.element(operands[1], at);
        scatter_element(lowering_, op.code, operands[0], index, lowering_.element(operands[2], at));
      });
    }
    return {};
  }

  Values lower_once(const Op& op) {
    Values boxes;
    for (const Value result : op.results)
      boxes.push_back(lowering_.allocate_shared(source_.type(result).element, 1, 8));
    if (!boxes.empty()) fragments_.meet();  // All have read the last results.
    lowering_.if_then(lowering_.team.thread.is(0), [&] {
      const Values results = lower_block(op.regions[0]);
      for (int at = 0; at < length(boxes); ++at)
        lowering_.effect(Opcode::write, {boxes[at], lowering_.integer(0), results[at]});
    });
    if (!boxes.empty()) fragments_.meet();
    Values results;
    for (int at = 0; at < length(boxes); ++at) {
      results.push_back(lowering_.value(Opcode::read, source_.type(op.results[at]), {boxes[at], lowering_.integer(0)}));
    }
    return results;
  }

  Value vote(Value vector) {
    std::vector<int> all(lowering_.type(vector).count());
    std::iota(all.begin(), all.end(), 0);
    const Value own = lowering_.element(lanes::combine_registers(lowering_, Opcode::bit_or, vector, {all}), 0);
    return lowering_.value(Opcode::vote_any, scalar_type(DType::boolean), {own});
  }

  [[nodiscard]] Values lowered(Values values) const {
    for (Value& value : values) value = lowering_[value];
    return values;
  }

  [[nodiscard]] std::vector<Type> lane_types(const Values& values) const {
    std::vector<Type> types;
    for (const Value value : values) types.push_back(fragments_.lane_type(source_.type(value)));
    return types;
  }

  void define(const Values& old, const Values& now) {
    for (int index = 0; index < length(old); ++index) lowering_.define(old[index], now[index]);
  }

  const Kernel& source_;
  std::vector<const Op*> definitions_ = definitions(source_);
  std::set<Value> wanted_ = wanted_in_registers(source_, definitions_);
  Lowering lowering_;
  Fragments fragments_;
  Products products_{fragments_, definitions_};
};

}  // namespace

bool lower_to_subgroups(Kernel& kernel, const target::Target& target) {
  Kernel lowered{.name = kernel.name, .level = Level::lane, .attributes = kernel.attributes};
  SubgroupLowering(kernel, target, lowered).run();
  kernel = std::move(lowered);
  return true;
}

}  // namespace warpkiln::passes
