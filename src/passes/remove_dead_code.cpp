// Counting uses is not enough: a value that a loop carries only to update it is used, yet dead. So liveness spreads
// backward from the ops that write, until nothing changes.
#include <algorithm>

#include "passes/passes.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

/// Drops from the end of `values` those that go with a result that is not kept.
void keep_trailing(Values& values, const std::vector<bool>& kept) {
  const int first = length(values) - length(kept);
  int next = first;
  for (int index = 0; index < length(kept); ++index) {
    if (kept[index]) values[next++] = values[first + index];
  }
  values.resize(next);
}

class Liveness {
 public:
  explicit Liveness(const Kernel& kernel) : live_(kernel.types.size()) {
    for (grew_ = true; std::exchange(grew_, false);) mark_block(kernel.body);
  }

  /// Returns whether anything was removed.
  bool sweep(Block& block) const {
    bool changed = std::erase_if(block.ops, [&](const Op& op) { return !is_needed(op); }) != 0;
    for (Op& op : block.ops) {
      if (is_control(op)) changed |= drop_dead_results(op);
      for (Block& region : op.regions) changed |= sweep(region);
    }
    return changed;
  }

 private:
  [[nodiscard]] bool is_needed(const Op& op) const {
    if (std::any_of(op.results.begin(), op.results.end(), [&](Value result) { return live_[result.id]; })) return true;
    return any_within(
               op, [](const Op& at) { return at.code != Opcode::yield && info(at.code).effect == Effect::writes; }) ||
           op.code == Opcode::yield;
  }

  void mark(Value value) {
    grew_ |= !live_[value.id];
    live_[value.id] = true;
  }

  void mark_block(const Block& block) {
    for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
      if (op->code == Opcode::yield || !is_needed(*op)) continue;
      if (is_control(*op)) {
        mark_control(*op);
      } else {
        for (const Value operand : op->operands) mark(operand);
        for (const Block& region : op->regions) {
          for (const Value yielded : region.ops.back().operands) mark(yielded);
        }
      }
      for (const Block& region : op->regions) mark_block(region);
    }
  }

  /// Each list ends with one value for each result. What comes before those steers the op, and is always needed.
  void mark_control(const Op& op) {
    const int results = length(op.results);
    for (int index = 0; is_loop(op) && index < results; ++index) {
      if (live_[of_result(op.regions[0].arguments, op, index).id]) mark(op.results[index]);
    }
    const auto mark_list = [&](const Values& values, int trailing) {
      const int first = length(values) - trailing;
      for (int index = 0; index < length(values); ++index) {
        if (index < first || live_[op.results[index - first].id]) mark(values[index]);
      }
    };
    mark_list(op.operands, is_loop(op) ? results : 0);
    for (const Block& region : op.regions) mark_list(region.ops.back().operands, results);
  }

  bool drop_dead_results(Op& op) const {
    std::vector<bool> kept;
    for (const Value result : op.results) kept.push_back(live_[result.id]);
    if (std::find(kept.begin(), kept.end(), false) == kept.end()) return false;
    keep_trailing(op.results, kept);
    for (Block& region : op.regions) keep_trailing(region.ops.back().operands, kept);
    if (is_loop(op)) {
      keep_trailing(op.operands, kept);
      keep_trailing(op.regions[0].arguments, kept);
    }
    return true;
  }

  std::vector<bool> live_;
  bool grew_ = false;
};

}  // namespace

bool remove_dead_code(Kernel& kernel, const target::Target& /*target*/) { return Liveness(kernel).sweep(kernel.body); }

}  // namespace warpkiln::passes
