#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "warpkiln/tensor.h"

namespace warpkiln::files {

using Shape = std::vector<std::int64_t>;

inline constexpr std::uint64_t header_limit_bytes = 100'000'000;

/// A tensor that owns its elements: dense, aligned and in the host's byte order, however its file had them.
struct Array {
  DType dtype = DType::f32;
  Shape shape;
  std::vector<char> data;

  static Array zeros(DType dtype, Shape shape);
  /// Of the tensor's type and shape.
  static Array zeros_like(const Tensor& tensor);
  [[nodiscard]] Tensor tensor() const { return Tensor::dense(data.data(), dtype, shape); }
  [[nodiscard]] std::string_view bytes() const { return {data.data(), data.size()}; }
};

/// Throws `ArgumentError` if the size overflows or ends inside a byte.
std::int64_t size_in_bytes(const Shape& shape, int element_bits);

/// Text from a file, made fit for a message: quoted, escaped and cut short.
std::string printable(std::string_view text);

/// The unsigned number that the bytes hold, the lowest first.
std::uint64_t read_little_endian(std::string_view bytes);
std::string little_endian(std::uint64_t value, int bytes);

}  // namespace warpkiln::files
