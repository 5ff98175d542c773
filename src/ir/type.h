#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "layout/layout.h"
#include "numeric/dtype.h"

namespace warpkiln::ir {

enum class Kind : std::uint8_t {
  value,       ///< A scalar (no shape), one thread's vector (one extent; Lane IR) or a tile (two).
  pending,     ///< The tile that a started dot will give.
  shared,      ///< A tile in shared memory.
  ring,        ///< A queue of slots in shared memory, each for one tile or one list of scalars.
  tensor,      ///< An argument in global memory, with sizes and strides. Lane IR indexes it like a buffer.
  tensor_map,  ///< A tensor as the copy engine knows it.
  buffer,      ///< Memory of the block or of one thread, with one extent.
  matrix,      ///< An operand of Vulkan's cooperative matrices, which a subgroup holds in a way of its own.
};

using Shape = std::vector<int>;

/// In a tensor's shape, an extent that is known only at launch.
inline constexpr int any_size = -1;

struct Type {
  Kind kind = Kind::value;
  DType element = DType::i32;
  Shape shape;
  /// Of a tile in Async IR.
  std::shared_ptr<const layout::Layout> layout;
  /// Of a tensor. If not 0, the last stride is 1, and the address, the other strides, the last size and the column at
  /// which any tile starts are all multiples of this many elements.
  int alignment = 0;

  [[nodiscard]] bool is_scalar() const { return kind == Kind::value && shape.empty(); }
  [[nodiscard]] bool is_vector() const { return kind == Kind::value && shape.size() == 1; }
  [[nodiscard]] bool is_tile() const { return kind == Kind::value && shape.size() == 2; }
  /// The product of the extents.
  [[nodiscard]] int count() const;
  [[nodiscard]] layout::Point extents() const { return {shape.at(0), shape.at(1)}; }

  [[nodiscard]] Type with(Kind other) const;
  [[nodiscard]] Type with(DType other) const;
  [[nodiscard]] Type with(layout::Layout other) const;

  /// Layouts compare by meaning.
  bool operator==(const Type& other) const;
};

inline Type scalar_type(DType element) { return {Kind::value, element}; }
inline Type vector_type(DType element, int count) { return {Kind::value, element, {count}}; }
inline Type tile_type(DType element, int rows, int columns) { return {Kind::value, element, {rows, columns}}; }
inline Type buffer_type(DType element, int count) { return {Kind::buffer, element, {count}}; }

}  // namespace warpkiln::ir
