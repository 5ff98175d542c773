// Moves whole tiles: from and to tensors, and into the other order.
#pragma once

#include <map>

#include "passes/cpu/vectorise/loops.h"

namespace warpkiln::passes::cpu {

/// Where a tile lies in a tensor.
class Window {
 public:
  /// The scalars on which the place of a `load` or `store` depends.
  static ir::Values inputs(const Loops& loops, const ir::Op& op);
  /// `values` stand in for those.
  Window(Loops& loops, const ir::Op& op, const ir::Values& values, const ir::Type& tile);

  void load(const StoredTile& tile) const;
  void store(const StoredTile& tile) const;
  /// Asks the caches for part `step` of `steps`.
  void prefetch(const Index& step, int steps) const;

 private:
  /// The tile's rows or columns that lie inside the tensor.
  struct Range {
    Index begin = 0;
    Index end = 0;
  };

  [[nodiscard]] Index apply(ir::Opcode code, const Index& left, const Index& right) const;
  [[nodiscard]] ir::Value compare(ir::Opcode code, const Index& left, const Index& right) const;
  [[nodiscard]] Index or_zero(ir::Value condition, const Index& index) const;
  [[nodiscard]] ir::Value read(ir::Value memory, const Index& index, bool vector) const;
  [[nodiscard]] Index property(ir::Opcode code, int axis) const;
  [[nodiscard]] Range inside(int axis, ir::Value start, int extent) const;
  /// Calls `visit` for those of the rows that lie inside the tensor.
  void for_each_row(const Range& rows,
                    const std::function<void(const Index& row, const Index& in_tensor)>& visit) const;
  /// Calls `move` for each piece inside the tensor: vectors as far as a row has them, and then scalars.
  void for_each_piece(const StoredTile& tile,
                      const std::function<void(const Index& in_tensor, const Index& in_tile, bool vector)>& move) const;

  Loops* loops_;
  ir::Value tensor_;
  ir::Values starts_;
  const ir::Block* finder_ = nullptr;
  std::map<ir::Value, ir::Value> stand_ins_;  ///< For what the finder uses.
  ir::Shape extents_;
  int run_;  ///< Elements that move together.
  Index origin_ = 0;
  Index row_stride_ = 0;
  Index column_stride_ = 0;
  Range rows_;
  Range columns_;
  Index vectors_ = 0;  ///< Whole ones at the start of each row.
};

/// Copies `source` to `result`, whose rows are its columns. Both are row-major.
void transpose(Loops& loops, const StoredTile& source, const StoredTile& result);

}  // namespace warpkiln::passes::cpu
