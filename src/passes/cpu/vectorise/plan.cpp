#include "passes/cpu/vectorise/plan.h"

#include <algorithm>

#include "passes/cpu/vectorise/dot.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes::cpu {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

/// A fused chain is built by recursion, so a longer one is cut.
constexpr int longest_chain = 64;

struct Use {
  const Op* op;
  int operand;
  const ir::Block* block;
};

/// Whether the op asks for each vector of its operands once, in a loop that has room for more work.
bool streams(const Op& op) {
  return ir::is_elementwise(op.code) || op.code == Opcode::gather || op.code == Opcode::unpack ||
         op.code == Opcode::reduce || op.code == Opcode::if_any || op.code == Opcode::yield || is_loop(op);
}

class FusionChooser {
 public:
  FusionChooser(const ir::Kernel& kernel, int lanes)
      : kernel_(kernel), lanes_(lanes), uses_(kernel.types.size()), chain_(kernel.types.size()) {
    find_uses(kernel.body);
  }

  void choose(const ir::Block& block, std::vector<const Op*>& fused) {
    for (const Op& op : block.ops) {
      for (const ir::Block& region : op.regions) choose(region, fused);
      if (op.results.size() != 1 || !kernel_.type(op.result()).is_tile()) continue;
      int chain = 1;
      for (const Value operand : op.operands) chain = std::max(chain, chain_[operand.id] + 1);
      if (chain > longest_chain || !fuses(op, block)) continue;
      fused[op.result().id] = &op;
      chain_[op.result().id] = chain;
    }
  }

 private:
  void find_uses(const ir::Block& block) {
    for (const Op& op : block.ops) {
      for (int index = 0; index < length(op.operands); ++index) {
        uses_[op.operands[index].id].push_back({&op, index, &block});
      }
      for (const ir::Block& region : op.regions) find_uses(region);
    }
  }

  [[nodiscard]] bool takes_column_major(const Use& use) const {
    if (use.op->code != Opcode::dot) return false;
    const ir::Shape& left = kernel_.type(use.op->operands[0]).shape;
    return use.operand == 0 || (use.operand == 1 && sums_along_vectors(left[0], left[1], lanes_));
  }

  /// Whether the tile's only use is, transposed, as the right factor of a dot with few rows.
  [[nodiscard]] bool feeds_a_short_dot(const Op& op, const ir::Block& block) const {
    const auto only_use = [&](const Op& of, Opcode code) {
      const std::vector<Use>& uses = uses_[of.result().id];
      return uses.size() == 1 && uses[0].block == &block && uses[0].op->code == code ? uses.data() : nullptr;
    };
    const Use* turned = only_use(op, Opcode::transpose);
    const Use* use = turned != nullptr ? only_use(*turned->op, Opcode::dot) : nullptr;
    return use != nullptr && use->operand == 1 && takes_column_major(*use) &&
           unpacks_on_the_way(kernel_.type(use->op->operands[0]).shape[0]);
  }

  [[nodiscard]] bool fuses(const Op& op, const ir::Block& block) const {
    const std::vector<Use>& uses = uses_[op.result().id];
    switch (op.code) {
      case Opcode::constant:
      case Opcode::iota:
      case Opcode::broadcast:
      case Opcode::in_registers: return true;
      case Opcode::transpose:
        return std::all_of(uses.begin(), uses.end(), [&](const Use& use) { return takes_column_major(use); });
      case Opcode::unpack: return feeds_a_short_dot(op, block);
      default:
        return ir::is_elementwise(op.code) && uses.size() == 1 && uses[0].block == &block && streams(*uses[0].op);
    }
  }

  const ir::Kernel& kernel_;
  int lanes_;
  std::vector<std::vector<Use>> uses_;
  std::vector<int> chain_;  ///< How many fused ops lead up to each value.
};

}  // namespace

Plan::Plan(const ir::Kernel& kernel, int lanes) : kernel_(kernel), fused_(kernel.types.size()) {
  FusionChooser(kernel, lanes).choose(kernel.body, fused_);
  std::set<Value> live;
  trace_lives(kernel.body, live);
}

std::set<Value> Plan::reads(const ir::Values& values) const {
  std::set<Value> found;
  for (const Value value : values) {
    if (const Op* op = fused(value)) {
      found.merge(reads(op->operands));
    } else if (kernel_.type(value).is_tile()) {
      found.insert(value);
    }
  }
  return found;
}

std::set<Value> Plan::reads_from_outside(const ir::Block& block) const {
  std::set<Value> found;
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    for (const Value result : op->results) found.erase(result);
    for (const ir::Block& region : op->regions) found.merge(reads_from_outside(region));
    found.merge(reads(op->operands));
  }
  for (const Value argument : block.arguments) found.erase(argument);
  return found;
}

void Plan::trace_lives(const ir::Block& block, std::set<Value>& live) {
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    if (op->results.size() == 1 && fused(op->result()) != nullptr) continue;
    for (const Value result : op->results) live.erase(result);
    if (is_loop(*op)) live.merge(reads_from_outside(op->regions[0]));
    const auto is_tile = [&](Value value) { return kernel_.type(value).is_tile(); };
    if (std::any_of(op->results.begin(), op->results.end(), is_tile)) live_after_[&*op] = live;

    std::set<Value> read = reads(op->operands);
    for (const ir::Block& region : op->regions) {
      std::set<Value> inside = live;
      trace_lives(region, inside);
      read.merge(inside);
    }
    live.merge(read);
  }
  for (const Value argument : block.arguments) live.erase(argument);
}

}  // namespace warpkiln::passes::cpu
