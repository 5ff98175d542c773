// The lowering meets before and after it writes an operand to shared memory. With two buffers, half of that is
// needless:
//
//   meet, write a, meet, read a, meet, write b, meet, read b, meet, write a, ...
//                                ^^^^                         ^^^^
// A meeting can go if nothing from it to the next one clashes with what came since the last.
#include <algorithm>
#include <set>
#include <utility>

#include "passes/passes.h"
#include "passes/queries.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

bool is_meeting(const Op& op) { return op.code == Opcode::sync_threads; }

class Accesses {
 public:
  /// Of the op and all inside it. No kernel writes what it fetches.
  void add(const Kernel& kernel, const Op& op) {
    if (op.attributes.has("fetch")) return;
    for (const Block& region : op.regions) {
      for (const Op& inner : region.ops) add(kernel, inner);
    }
    if (op.operands.empty() || is_pure(op.code) || is_control(op)) return;
    const Kind kind = kernel.type(op.operands[0]).kind;
    if (kind != Kind::buffer && kind != Kind::tensor) return;
    // Tensors may overlap, so they count as one.
    (info(op.code).effect == Effect::writes ? written_ : read_).insert(kind == Kind::buffer ? op.operands[0] : Value());
  }

  /// Of what follows the last meeting in each of the op's regions. That meeting is never dropped.
  void add_ends(const Kernel& kernel, const Op& op) {
    for (const Block& region : op.regions) {
      for (auto inner = region.ops.rbegin(); inner != region.ops.rend() && !is_meeting(*inner); ++inner) {
        if (any_within(*inner, is_meeting)) {
          add_ends(kernel, *inner);
        } else {
          add(kernel, *inner);
        }
      }
    }
  }

  [[nodiscard]] bool clash_with(const Accesses& other) const { return disturb(other) || other.disturb(*this); }

 private:
  [[nodiscard]] bool disturb(const Accesses& other) const {
    return std::any_of(written_.begin(), written_.end(),
                       [&](Value memory) { return other.read_.contains(memory) || other.written_.contains(memory); });
  }

  std::set<Value> read_, written_;
};

/// `recent` has all that may have happened since the last meeting.
bool drop_in(const Kernel& kernel, Block& block, Accesses recent) {
  bool changed = false;
  std::vector<Op> ops = std::exchange(block.ops, {});
  for (auto op = ops.begin(); op != ops.end(); ++op) {
    if (is_meeting(*op)) {
      const auto next = std::find_if(op + 1, ops.end(), is_meeting);
      Accesses coming;
      std::for_each(op + 1, next, [&](const Op& between) { coming.add(kernel, between); });
      if (next != ops.end() && !coming.clash_with(recent)) {
        changed = true;
        continue;
      }
      recent = {};
    } else if (any_within(*op, is_meeting)) {
      if (is_loop(*op)) recent.add_ends(kernel, *op);
      for (Block& region : op->regions) changed |= drop_in(kernel, region, recent);
      recent.add_ends(kernel, *op);
    } else {
      recent.add(kernel, *op);
    }
    block.ops.push_back(std::move(*op));
  }
  return changed;
}

}  // namespace

bool drop_meetings(Kernel& kernel, const target::Target& /*target*/) { return drop_in(kernel, kernel.body, {}); }

}  // namespace warpkiln::passes
