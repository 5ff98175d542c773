#pragma once

#include <functional>
#include <initializer_list>
#include <utility>
#include <vector>

#include "lang/value.h"

namespace warpkiln::lang {

/// Memory that scalars are read from and written to by index.
struct Buffer {
  [[nodiscard]] bool defined() const { return static_cast<bool>(memory); }

  ir::Value memory;
};

/// An argument of the kernel in global memory. As a buffer, it is indexed from its first element.
struct GlobalTensor : Buffer {
  [[nodiscard]] Value size(int axis) const;
  /// An i64, in elements.
  [[nodiscard]] Value stride(int axis) const;
  [[nodiscard]] DType dtype() const;
};

/// Slots in shared memory through which loads run ahead of their use. Its position carries across loops.
struct Ring {
  [[nodiscard]] bool defined() const { return static_cast<bool>(slots); }

  ir::Value slots;
};

Ring ring(int depth);

using Coordinates = std::vector<Value>;
/// From a row's coordinates, on every axis but the last, to those at which it really lies. It may only compute with
/// scalars, and gather them.
using RowFinder = std::function<Coordinates(const Coordinates& row)>;

/// Where a tile starts. It spans the tensor's last two axes, unless `find_row` sends its rows elsewhere.
struct Place {
  Place(std::initializer_list<Value> start) : start(start) {}
  Place(Coordinates start, RowFinder find_row = {})  // NOLINT(google-explicit-constructor): most places are just that.
      : start(std::move(start)), find_row(std::move(find_row)) {}

  Coordinates start;
  RowFinder find_row;
};

/// What lies outside the tensor is 0.
Value load(const GlobalTensor& tensor, const Place& at, int rows, int columns, Ring through = {});

/// The elements at these i32 indices, one for each axis, which broadcast together. What lies outside the tensor is 0.
Value gather(const GlobalTensor& tensor, std::vector<Value> indices);

enum class Route : std::uint8_t {
  direct,
  staged,  ///< By way of shared memory, if that lets the copy engine do the rest. No coordinate may be negative.
};

/// Converts the tile to the tensor's type. What lies outside the tensor is dropped.
void store(const GlobalTensor& tensor, const Place& at, const Value& tile, Route route = Route::direct);

/// `count` zeros of type i32 that belong to the block.
Buffer local(int count);
/// What the block did to its local buffers before is seen after.
void sync();

Value read(const Buffer& buffer, const Value& index);
/// Only inside `once`.
void write(const Buffer& buffer, const Value& index, const Value& value);

enum class Order : std::uint8_t {
  relaxed,
  ordered,  ///< Whoever adds later sees all that came before this.
};

/// Returns the old value. Only inside `once`.
Value atomic_add(const Buffer& buffer, const Value& index, const Value& value, Order order = Order::ordered);
void atomic_maximum(const Buffer& buffer, const Value& index, const Value& value);

}  // namespace warpkiln::lang
