#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/argument.h"
#include "support/error.h"

namespace warpkiln::kernels {

/// A list that allocates nothing.
class ArgumentList {
 public:
  void add(const ir::Argument& argument) { items_.at(count_++) = argument; }
  // NOLINTNEXTLINE(google-explicit-constructor): it is one.
  operator std::span<const ir::Argument>() const { return {items_.data(), count_}; }

 private:
  std::array<ir::Argument, 64> items_;
  std::size_t count_ = 0;
};

/// Of four axes, row-major and with no gaps.
inline ir::TensorArgument dense_argument(void* data, const std::array<std::int64_t, 4>& sizes) {
  return {data,
          {sizes[0], sizes[1], sizes[2], sizes[3]},
          {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1}};
}

/// Of such an argument.
inline std::int64_t dense_elements(const ir::TensorArgument& dense) { return dense.sizes[0] * dense.strides[0]; }

/// Null while `scratch` is, as when a call only asks how much it needs.
inline void* address_in(void* scratch, std::int64_t offset_bytes) {
  return scratch == nullptr ? nullptr : static_cast<std::byte*>(scratch) + offset_bytes;
}

/// Kernels number their tiles in i32.
inline void check_tile_count(std::int64_t tiles) {
  require(tiles < 1 << 30, "a call may have 2^30 tiles of work, but this one has {}", tiles);
}

/// Of a kernel that has a block for each tile.
struct Launch {
  explicit Launch(std::int64_t tiles) : blocks(static_cast<int>(tiles)) { check_tile_count(tiles); }

  int blocks;
  ArgumentList arguments;
};

}  // namespace warpkiln::kernels
