// Memory beyond what the public language has: scalars by index, and stores that add.
#pragma once

#include <cstdint>

#include "lang/value.h"

namespace warpkiln::lang {

/// A tensor is indexed from its first element.
struct Buffer : Handle {
  Buffer() = default;
  Buffer(const GlobalTensor& tensor) : Handle(tensor) {}  // NOLINT(google-explicit-constructor)
};

/// A ring for tiles that nothing loads a second time. Where TMA fills it, they are the first to leave the L2 cache.
Ring streaming_ring(int depth);

/// An i64, in elements.
Value stride(const GlobalTensor& tensor, int axis);

/// Adds a tile to an aligned tensor of f32. Any blocks may add to one element, in any order, and subnormal numbers may
/// count as 0. What lies outside the tensor is dropped, and no coordinate may be negative.
///
/// It takes a copy engine that can add, as sm_90a's does, and 16 rows of the tile for each warp.
void accumulate(const GlobalTensor& tensor, const Coordinates& at, const Value& tile);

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
