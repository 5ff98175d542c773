#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "passes/gpu/slots.h"
#include "passes/passes.h"

namespace warpkiln::passes {
namespace {

using namespace ir;
using target::CopyEngine;

/// The owners of slots that this warp has released since the team last met, and that another may still be reading.
using Unsettled = std::set<Value>;

class CopyWaits {
 public:
  CopyWaits(Kernel& kernel, CopyEngine engine) : kernel_(kernel), slots_(kernel), engine_(engine) {}

  void add_to(Block& block, Unsettled unsettled) {
    Builder builder(kernel_, block);
    const auto meet = [&] {
      builder.effect(Opcode::sync, {}, {{"for_slots", 1}});
      unsettled.clear();
    };
    int started = 0;
    std::map<Value, std::deque<int>> numbers;  // By ring, the number of each fill.
    for (Op& op : std::exchange(block.ops, {})) {
      const Value filled = filled_ring(op);
      const Value received = op.code == Opcode::receive && !op.attributes.has("already_met") ? op.operands[0] : Value();
      const Value written =
          slots_.waits_in_registers(received) ? received : (slots_.waits_in_registers(filled) ? Value() : filled);
      if (written && unsettled.contains(slots_.owner(written))) meet();
      if (received) {
        // Copies finish in order, so counting too few newer ones is safe.
        int newer = op.attributes.count_or("in_flight", -1);
        if (newer < 0) {
          newer = started - numbers.at(received).front();
          numbers.at(received).pop_front();
        }
        wait(builder, op, newer);
      }
      if (received || op.code == Opcode::collect) meet();
      if (op.code == Opcode::release) unsettled.insert(slots_.owner(op.operands[0]));
      if (!filled) {
        for (const Block& region : op.regions) add_unsettled_at_end(region, unsettled);
        for (Block& region : op.regions) add_to(region, unsettled);
      }
      if (op.code == Opcode::fill) numbers[filled].push_back(started + 1);
      builder.append(std::move(op));
      if (!filled) continue;
      keep_count(builder);
      ++started;
    }
  }

 private:
  void add_unsettled_at_end(const Block& block, Unsettled& rings) const {
    for (auto op = block.ops.rbegin(); op != block.ops.rend() && op->code != Opcode::receive; ++op) {
      if (op->code == Opcode::release) rings.insert(slots_.owner(op->operands[0]));
      for (const Block& region : op->regions) add_unsettled_at_end(region, rings);
    }
  }

  /// Afterwards this warp's part of the tile is in its slot.
  void wait(Builder& builder, const Op& receive, int newer) const {
    if (slots_.waits_in_registers(receive.operands[0])) {
      const Type& tile = kernel_.type(receive.result());
      builder.effect(Opcode::deposit, receive.operands,
                     {{"shape", Integers{tile.shape[0], tile.shape[1]}}, {"read_down", tile.layout->offsets.at(1)[0]}});
    } else if (engine_ != CopyEngine::registers) {
      builder.effect(engine_ == CopyEngine::mover ? Opcode::mover_wait : Opcode::copy_wait, {},
                     {{"in_flight", std::min(newer, 63)}});
    }
  }

  /// The waits count the fill just appended, even if it is a prefetch that does not run. An empty group stands in for
  /// that one. The mover has no groups, so there the older copies are awaited instead.
  void keep_count(Builder& builder) const {
    if (engine_ == CopyEngine::threads) builder.effect(Opcode::copy_commit);
    Op& last = builder.block().ops.back();
    if (engine_ == CopyEngine::mover && last.code == Opcode::if_else) {
      last.regions[1].ops.insert(last.regions[1].ops.begin(), Op{Opcode::mover_wait, {}, {}, {{"in_flight", 0}}});
    }
  }

  Kernel& kernel_;
  Slots slots_;
  CopyEngine engine_;
};

}  // namespace

bool await_copies(Kernel& kernel, const target::Target& target) {
  if (target.copy_engine == CopyEngine::tensor) return false;
  CopyWaits(kernel, target.copy_engine).add_to(kernel.body, {});
  return true;
}

}  // namespace warpkiln::passes
