// This file lowers control flow, and hands each op on tiles to its part. fragments.h says how a tile is held.
#include <array>
#include <set>
#include <utility>

#include "passes/gpu/lanes/global_memory.h"
#include "passes/gpu/lanes/registers.h"
#include "passes/native_ops.h"
#include "passes/passes.h"
#include "passes/scatter.h"
#include "passes/vulkan/products.h"
#include "passes/vulkan/tiles.h"
#include "passes/vulkan/transfer.h"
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

class SubgroupLowering {
 public:
  SubgroupLowering(const Kernel& source, const target::Target& target, const Room& room, Kernel& lowered)
      : source_(source),
        lowering_(source, target, lowered),
        fragments_(with_team(lowering_, source.attributes.count("warps")), leading_matrix(source, target)),
        products_(fragments_, definitions_, room) {
    lower_block(source_.body);
  }

  [[nodiscard]] int shared_bytes() {
    int bytes = 0;
    for (const Op& op : lowering_.prologue().block().ops) {
      if (op.code != Opcode::allocate) continue;
      const Type& buffer = lowering_.type(op.result());
      bytes += round_up(buffer.count() * numeric::bytes(buffer.element), op.attributes.count("alignment"));
    }
    return bytes;
  }

  /// Throws unless it fits.
  void finish() { lowering_.finish(lowering_.team.warps); }

 private:
  /// Returns what the block yields.
  Values lower_block(const Block& block) {
    const int kept_outside = products_.kept_count();
    Values yielded;
    for (const Op& op : block.ops) {
      if (op.code == Opcode::load) products_.keep_if_reused(op.result());
      if (op.code == Opcode::in_registers) products_.hold_if_asked(op.result());
      if (op.code == Opcode::yield) {
        yielded = lowering_[op.operands];
      } else if (!only_hands_on(source_, op) || wanted_.contains(op.result())) {
        lowering_.define(op.results, lower(op));
      }
    }
    products_.forget_since(kept_outside);
    return yielded;
  }

  Values lower(const Op& op) {
    const auto operand = [&] { return lowering_[op.operands[0]]; };
    const auto from = [&] { return source_.type(op.operands[0]).shape; };
    const auto to = [&] { return source_.type(op.result()).shape; };
    if (is_scatter(source_, op)) {
      scatter_tile(fragments_, op);
      return {};
    }
    switch (op.code) {
      case Opcode::ring: return {Value()};
      case Opcode::in_registers: return {operand()};
      case Opcode::iota: return {number_elements(fragments_, to(), op.attributes.count("axis"))};
      case Opcode::transpose: return {transpose_tile(fragments_, operand(), from())};
      case Opcode::unpack: return {unpack_tile(fragments_, op)};
      case Opcode::dot: return {products_.multiply(op)};
      case Opcode::load: return {load_tile(fragments_, op)};
      case Opcode::store: store_tile(fragments_, op); return {};
      case Opcode::prefetch: return {};
      case Opcode::sync: fragments_.meet(); return {};
      case Opcode::once: return lower_once(op);
      case Opcode::if_any: return lower_alike(op, Opcode::if_else, {lanes::any_in_warp(lowering_, operand())});
      case Opcode::broadcast:
        return from().empty() ? lower_alike(op, op.code, {operand()})
                              : Values{broadcast_tile(fragments_, operand(), from(), to())};
      case Opcode::reduce:
        return {reduce_tile(fragments_, opcode_named(op.attributes.text("combine")).value(), operand(), from(), to())};
      case Opcode::gather: return {lanes::lower_gather(lowering_, op)};
      case Opcode::local: {
        const Type zero = scalar_type(source_.type(op.result()).element);
        return {
            make_table(lowering_, zero.element, to()[0], 1, [&](Builder& at, Index) { return at.constant(zero, 0); })};
      }
      default: return lower_alike(op, op.code, lowering_[op.operands]);
    }
  }

  /// The same op on vectors.
  Values lower_alike(const Op& op, Opcode code, Values operands) {
    std::vector<Block> regions;
    for (const Block& region : op.regions) {
      regions.push_back(lowering_.region(lane_types(region.arguments), [&](const Values& arguments) {
        lowering_.define(region.arguments, arguments);
        return lower_block(region);
      }));
    }
    return lowering_.values(code, lane_types(op.results), std::move(operands), op.attributes, std::move(regions));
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

  [[nodiscard]] std::vector<Type> lane_types(const Values& values) const {
    std::vector<Type> types;
    for (const Value value : values) types.push_back(fragments_.lane_type(source_.type(value)));
    return types;
  }

  const Kernel& source_;
  std::vector<const Op*> definitions_ = definitions(source_);
  std::set<Value> wanted_ = wanted_in_registers(source_, definitions_);
  Lowering lowering_;
  Fragments fragments_;
  Products products_;
};

struct Plan {
  Room room;
  bool shares = false;  ///< It is of use only if it leaves room for the other resident blocks.
};

/// The quickest first, and schedules are chosen to fit the very last. Only a lowering shows what a plan takes, since
/// reductions and transposes use shared memory too.
constexpr std::array plans{Plan{{.keeps = true, .buffers = 2}, true},
                           Plan{{.keeps = true, .buffers = 2, .percent = 60}, true},
                           Plan{{.keeps = true, .buffers = 2}},
                           Plan{{.keeps = true}},
                           Plan{{.keeps = true, .percent = 50}},
                           Plan{{.buffers = 2}},
                           Plan{}};

}  // namespace

bool lower_to_subgroups(Kernel& kernel, const target::Target& target) {
  refuse_native_gpu_ops(kernel);
  const int blocks = kernel.attributes.count_or("resident_blocks", 1);
  for (const Plan& plan : plans) {
    if (plan.shares && blocks == 1) continue;
    Kernel lowered{.name = kernel.name, .level = Level::lane, .attributes = kernel.attributes};
    SubgroupLowering attempt(kernel, target, plan.room, lowered);
    const int most_bytes = target::shared_bytes_each(*target.vulkan, plan.shares ? blocks : 1);
    if (attempt.shared_bytes() > most_bytes && &plan != &plans.back()) continue;
    attempt.finish();
    kernel = std::move(lowered);
    break;
  }
  return true;
}

}  // namespace warpkiln::passes
