#pragma once

#include <array>
#include <cstdint>
#include <variant>

namespace warpkiln::ir {

inline constexpr int max_rank = 5;

/// What a launch passes for a tensor. The kernel knows the rank and the element type. Emitted source takes it by value
/// as `struct { T* data; i64 sizes[rank]; i64 strides[rank]; }`.
struct TensorArgument {
  void* data = nullptr;
  std::array<std::int64_t, max_rank> sizes{};
  std::array<std::int64_t, max_rank> strides{};  ///< In elements; may be zero or negative.
};

/// One for each of the kernel's arguments. A number is converted to the argument's own type.
using Argument = std::variant<TensorArgument, std::int64_t, double>;

}  // namespace warpkiln::ir
