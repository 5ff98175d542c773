// Moves whole tiles: from and to tensors, and into the other order.
#pragma once

#include "passes/cpu/vectorise/loops.h"

namespace warpkiln::passes::cpu {

/// Where a tile lies in a tensor.
class Window {
 public:
  /// `starts` has an i32 for each axis.
  Window(Loops& loops, ir::Value tensor, const ir::Values& starts, const ir::Type& tile);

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
  /// Calls `move` for each piece inside the tensor: vectors as far as a row has them, and then scalars.
  void for_each_piece(const StoredTile& tile,
                      const std::function<void(const Index& in_tensor, const Index& in_tile, bool vector)>& move) const;

  Loops* loops_;
  ir::Value tensor_;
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
