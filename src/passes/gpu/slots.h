#pragma once

#include <map>
#include <set>

#include "ir/ir.h"

namespace warpkiln::passes {

/// The ring that a `load` goes through, or no value for any other op.
ir::Value ring_of(const ir::Kernel& kernel, const ir::Op& op);

/// The ring of a `fill`, or of a branch that `prefetch_loads` put around one; no value for any other op.
ir::Value filled_ring(const ir::Op& op);

/// Knows which loaded slot each shared tile is, or is a view of.
class Slots {
 public:
  explicit Slots(const ir::Kernel& kernel);

  /// Whether the op itself, leaving its regions aside, reads the slot that the load `slot` gave.
  [[nodiscard]] bool reads(const ir::Op& op, ir::Value slot) const;
  [[nodiscard]] int depth(ir::Value ring) const { return depths_.at(ring); }
  /// The ring that owns the memory of this one's slots. To be safe, two rings with one owner must take turns.
  [[nodiscard]] ir::Value owner(ir::Value ring) const { return ring == guest_ ? host_ : ring; }
  /// Whether a fill waits in registers, one at a time, and reaches its slot only when it is received.
  [[nodiscard]] bool waits_in_registers(ir::Value ring) const { return through_registers_.contains(ring); }

 private:
  std::map<ir::Value, ir::Value> slot_of_;
  std::map<ir::Value, int> depths_;
  std::set<ir::Value> through_registers_;
  ir::Value guest_, host_;
};

}  // namespace warpkiln::passes
