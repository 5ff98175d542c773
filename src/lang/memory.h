// Scalars in memory, by index.
#pragma once

#include <cstdint>

#include "lang/value.h"

namespace warpkiln::lang {

/// A tensor is indexed from its first element.
struct Buffer : Handle {
  Buffer() = default;
  Buffer(const GlobalTensor& tensor) : Handle(tensor) {}  // NOLINT(google-explicit-constructor)
};

/// An i64, in elements.
Value stride(const GlobalTensor& tensor, int axis);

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
