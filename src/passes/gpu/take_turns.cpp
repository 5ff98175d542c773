#include <algorithm>
#include <utility>

#include "passes/passes.h"
#include "target/fragments.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

/// A warpgroup that holds the turn may wait for a load, but for nothing that another warpgroup must do first.
bool fits_in_a_turn(const Kernel& kernel, const Op& op) {
  if (op.code == Opcode::start_dot || op.code == Opcode::load) return true;
  return is_pure(op.code) && (op.code == Opcode::constant || !kernel.type(op.result()).is_tile());
}

bool mark_turns(const Kernel& kernel, Block& block) {
  bool changed = false;
  bool holding = false;
  std::vector<Op> old = std::exchange(block.ops, {});
  for (auto op = old.begin(); op != old.end(); ++op) {
    for (Block& region : op->regions) changed |= mark_turns(kernel, region);
    const bool starts = op->code == Opcode::start_dot;
    if (starts && !std::exchange(holding, true)) block.ops.push_back({Opcode::take_turn});
    block.ops.push_back(std::move(*op));
    if (!starts) continue;
    const auto next = std::find_if(
        op + 1, old.end(), [&](const Op& at) { return at.code == Opcode::start_dot || !fits_in_a_turn(kernel, at); });
    holding = next != old.end() && next->code == Opcode::start_dot;
    if (!holding) block.ops.push_back({Opcode::pass_turn});
    changed = true;
  }
  return changed;
}

}  // namespace

bool take_turns(Kernel& kernel, const target::Target& /*target*/) {
  // Without producers a load inside a turn would need the other warpgroups, which are waiting for that turn.
  const bool wanted =
      kernel.attributes.count_or("ping_pong", 0) != 0 && kernel.attributes.count_or("producer_warps", 0) != 0;
  return wanted && kernel.attributes.count("warps") > target::warps_in_group && mark_turns(kernel, kernel.body);
}

}  // namespace warpkiln::passes
