// Moving tiles between registers and tensors.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// The place in a tensor where a `load`, `fill` or `store` starts.
class Window {
 public:
  Window(Lowering& lowering, const ir::Op& op);

  /// An element's index, and whether it lies in the tensor.
  struct Element {
    Index index, inside;
  };
  /// The start of a row of the tile, and an element in that row.
  [[nodiscard]] Element row(Index row) const;
  [[nodiscard]] Element element(const Element& row, Index column) const;

  /// `count` elements in a row, all inside the tensor or all outside and 0.
  [[nodiscard]] ir::Value read(const Element& first, int count) const;
  /// The coordinates, for the copy engine, of the element `distance` from the start.
  [[nodiscard]] ir::Values coordinates(Index row_distance, int column_distance) const;
  /// The longest run, up to `wanted`, that the tensor's alignment allows in one access.
  [[nodiscard]] int run(int wanted) const;

  [[nodiscard]] ir::Value tensor() const { return tensor_; }
  [[nodiscard]] Index start(int axis) const { return start_.at(axis); }
  /// The start of the matrix that the tile lies in, if it has no finder.
  [[nodiscard]] const Element& plane() const { return plane_; }

 private:
  [[nodiscard]] Element advance(const Element& from, int axis, Index coordinate) const;
  [[nodiscard]] Element first_element() const;

  Lowering& lowering_;
  ir::Value tensor_;
  const ir::Block* finder_;
  std::vector<Index> start_;
  Element plane_;
};

/// A thread's part of the tile of a `load` or `fill`.
ir::Value load_in_layout(Lowering& lowering, const ir::Op& op, const layout::Layout& layout);
void lower_store(Lowering& lowering, const ir::Op& op);

ir::Value lower_gather(Lowering& lowering, const ir::Op& op);
void lower_scatter(Lowering& lowering, const ir::Op& op);
/// The part of a scatter that one of the thread's registers holds.
void scatter_register(Lowering& lowering, const ir::Op& op, int position);

/// Stores by way of shared memory and the copy engine. Each warp sends its own rows, so none waits for another.
///
/// In a `turned` tile the warps hold columns, and each warpgroup sends its own. Each such store has a buffer to itself.
/// The attribute counts them within a block of the IR, and only the first waits, for all of their buffers.
class StagedStores {
 public:
  explicit StagedStores(Lowering& lowering) : lowering_(lowering) {}
  void store(const ir::Op& op);
  /// Before the team ends: the engine must be done with shared memory.
  void drain();

 private:
  void store_turned(const ir::Op& op);
  void store_piece(const ir::Op& op, ir::Value vector, const layout::Layout& held, int first_column);

  Lowering& lowering_;
  bool has_stored_ = false;
  std::map<std::pair<DType, ir::Shape>, ir::Value> buffers_;
};

}  // namespace warpkiln::passes::lanes
