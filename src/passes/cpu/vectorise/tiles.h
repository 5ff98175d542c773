#pragma once

#include <map>
#include <set>
#include <span>

#include "passes/cpu/vectorise/loops.h"
#include "passes/cpu/vectorise/plan.h"

namespace warpkiln::passes::cpu {

/// Where each stored tile lies, and how to get the vectors of any tile. No buffer holds two tiles that are both alive.
class Tiles {
 public:
  Tiles(Loops& loops, const Plan& plan) : loops_(loops), plan_(plan) {}

  /// Finds memory for a result of `op`: that of a candidate which is read for the last time there, or else a new
  /// buffer.
  StoredTile place(const ir::Op& op, ir::Value result, const std::set<ir::Value>& candidates = {});
  void share(ir::Value tile, ir::Value with) { stored_[tile] = stored_.at(with); }

  /// The vector of a tile that starts at this element, from the op that gives the tile.
  ir::Value evaluate(const ir::Op& op, const Index& row, const Index& column);
  VectorAt reader(ir::Value tile);

  /// These copy a fused tile to a new buffer if they must.
  StoredTile in_memory(ir::Value tile);
  StoredTile row_major(ir::Value tile);

  /// Puts each tile among `values` where its target lies, as if all at once.
  void assign(const ir::Values& targets, std::span<const ir::Value> values);

 private:
  ir::Value vector_at(ir::Value tile, const Index& row, const Index& column);
  ir::Value constant(const ir::Op& op);
  ir::Value broadcast(ir::Value source, const Index& row, const Index& column);
  StoredTile copy(ir::Value tile);
  [[nodiscard]] bool lies_in(ir::Value tile, ir::Value buffer) const;

  Loops& loops_;
  const Plan& plan_;
  std::map<ir::Value, StoredTile> stored_;
};

}  // namespace warpkiln::passes::cpu
