// What every part of `vectorise_tiles` builds with: tiles in private memory, vectors, and counted loops.
#pragma once

#include <functional>
#include <utility>

#include "ir/builder.h"
#include "passes/cpu/vectorise/index.h"
#include "target/target.h"

namespace warpkiln::passes::cpu {

/// Elements in a vector. Vectors of every type have as many as one of f32, so that ops line up lane by lane.
inline int vector_lanes(const target::Target& target) { return target.vector_bytes / numeric::bytes(DType::f32); }

/// The type in which elements are kept and computed: f32 for the narrower floats.
DType held_as(DType element);

/// A tile in a private buffer. A whole vector may be read from any element on, and written at any column that is a
/// multiple of its length. What lies past the end of a row means nothing.
struct StoredTile {
  ir::Value buffer;
  int rows = 0;
  int columns = 0;
  int pitch = 0;
  /// Seen through a transpose: columns lie `pitch` apart, and only scalars can be read.
  bool column_major = false;

  [[nodiscard]] StoredTile transposed() const { return {buffer, columns, rows, pitch, !column_major}; }
  [[nodiscard]] Index at(const Index& row, const Index& column) const {
    return column_major ? column * pitch + row : row * pitch + column;
  }
};

/// Appends the ops that give the vector of a tile that starts at this element.
using VectorAt = std::function<ir::Value(const Index& row, const Index& column)>;

class Loops : public ir::Builder {
 public:
  using Step = std::function<void(const Index&)>;
  using CarryingStep = std::function<ir::Values(const Index&, const ir::Values&)>;

  Loops(ir::Kernel& kernel, ir::Block& block, const target::Target& target) : Builder(kernel, block), target_(target) {}

  [[nodiscard]] const target::Target& target() const { return target_; }
  [[nodiscard]] int lanes() const { return vector_lanes(target_); }
  [[nodiscard]] ir::Type vector(DType element) const { return ir::vector_type(element, lanes()); }

  void repeat(int count, const Step& step);
  ir::Values repeat(int count, const ir::Values& initial, const CarryingStep& step);
  void between(const Index& begin, const Index& end, const Step& step);
  /// Covers `extent` with a loop over blocks of `size`, and then a smaller block if need be.
  void in_blocks(int extent, int size, const std::function<void(const Index& start, int size)>& block);

  ir::Value splat(ir::Value scalar);
  /// 0, 1, 2...
  ir::Value lane_numbers();
  /// Element `index(lane)` of the operands laid end to end, in each lane.
  ir::Value pick(const ir::Values& operands, const std::function<int(int lane)>& index);

  ir::Value read_scalar(ir::Value memory, const Index& index);
  ir::Value read_vector(ir::Value memory, const Index& index);
  /// For a vector that is used several times at once.
  ir::Value hold_vector(ir::Value memory, const Index& index);
  void write(ir::Value memory, const Index& index, ir::Value data);

  ir::Value allocate(DType element, int count);
  StoredTile allocate(const ir::Type& tile);
  void fill(const StoredTile& tile, const VectorAt& vector_at);
  void fill_with_zeros(const StoredTile& tile);
  VectorAt reader(const StoredTile& tile);

 private:
  const target::Target& target_;
};

}  // namespace warpkiln::passes::cpu
