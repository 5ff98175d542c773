#pragma once

#include <map>
#include <set>
#include <vector>

#include "ir/ir.h"

namespace warpkiln::passes::cpu {

/// Which tiles get memory, and for how long. A tile is either stored, by the op that gives it, or fused: worked out
/// inside the loops of each op that uses it.
class Plan {
 public:
  Plan(const ir::Kernel& kernel, int lanes);

  /// The op that gives a fused tile; null for anything else.
  [[nodiscard]] const ir::Op* fused(ir::Value value) const { return fused_[value.id]; }
  /// The stored tiles that are read to work out these values.
  [[nodiscard]] std::set<ir::Value> reads(const ir::Values& values) const;
  /// Whether a stored tile may be read after the op, or inside it if it is a loop. The op must give a tile.
  [[nodiscard]] bool outlives(ir::Value tile, const ir::Op& op) const { return live_after_.at(&op).contains(tile); }

 private:
  /// Goes backward: `live` holds the stored tiles that are read after the block, and then those read from its start on.
  void trace_lives(const ir::Block& block, std::set<ir::Value>& live);
  [[nodiscard]] std::set<ir::Value> reads_from_outside(const ir::Block& block) const;

  const ir::Kernel& kernel_;
  std::vector<const ir::Op*> fused_;
  std::map<const ir::Op*, std::set<ir::Value>> live_after_;
};

}  // namespace warpkiln::passes::cpu
