#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <variant>

#include "warpkiln/dtype.h"

namespace warpkiln {

enum class Memory : std::uint8_t { host, cuda, hip, vulkan };

/// Where a tensor's data lives.
struct Location {
  Memory memory = Memory::host;
  int index = 0;  ///< Which GPU.

  bool operator==(const Location&) const = default;
};

/// A view of memory that the caller owns. warpkiln writes only through the views that it is given as outputs.
struct Tensor {
  static constexpr int max_rank = 5;

  void* data = nullptr;  ///< The element whose indices are all 0.
  DType dtype = DType::f32;
  int rank = 0;
  std::array<std::int64_t, max_rank> shape{};
  std::array<std::int64_t, max_rank> strides{};  ///< In elements. They may be negative, and in an input zero.
  Location location{};

  /// Row-major, with no gaps. Throws `ArgumentError` past `max_rank` axes.
  static Tensor dense(const void* data, DType dtype, std::span<const std::int64_t> shape, Location location = {});
  static Tensor dense(const void* data, DType dtype, std::initializer_list<std::int64_t> shape, Location location = {});
};

/// The order of a tensor's axes: batch, sequence, heads and dim.
enum class TensorLayout : std::uint8_t { bshd, bhsd };

/// A number, or an i32 or i64 tensor, which is read only when the work runs.
using IntegerOrTensor = std::variant<std::int64_t, Tensor>;

/// A number, or an f32, f16 or bf16 tensor, which is read only when the work runs.
using RealOrTensor = std::variant<double, Tensor>;

}  // namespace warpkiln
