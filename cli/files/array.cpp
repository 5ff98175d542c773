#include "cli/files/array.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::files {

static_assert(std::endian::native == std::endian::little, "elements are read and written as the host has them");

Array Array::zeros(DType dtype, Shape shape) {
  const std::int64_t bytes = size_in_bytes(shape, numeric::bits(dtype));
  return {.dtype = dtype, .shape = std::move(shape), .data = std::vector<char>(bytes)};
}

Array Array::zeros_like(const Tensor& tensor) {
  return zeros(tensor.dtype, {tensor.shape.begin(), tensor.shape.begin() + tensor.rank});
}

std::int64_t size_in_bytes(const Shape& shape, int element_bits) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  std::int64_t bits = element_bits;
  for (const std::int64_t length : shape) {
    require(!__builtin_mul_overflow(bits, length, &bits), "its shape has too many elements for any file");
  }
  require(bits % 8 == 0, "its elements must fill whole bytes, but take {} bits", bits);
  return bits / 8;
}

std::string printable(std::string_view text) {
  constexpr std::size_t most = 80;
  std::string shown;
  for (const unsigned char byte : text.substr(0, most)) {
    shown += byte >= ' ' && byte <= '~' ? std::string(1, static_cast<char>(byte)) : fmt::format("\\x{:02x}", byte);
  }
  return fmt::format("\"{}{}\"", shown, text.size() > most ? "..." : "");
}

std::uint64_t read_little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte) value = value << 8 | static_cast<unsigned char>(*byte);
  return value;
}

std::string little_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (int index = 0; index < bytes; ++index) text += static_cast<char>(value >> (8 * index));
  return text;
}

}  // namespace warpkiln::files
