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
  operator std::span<const ir::Argument>() const {
    return {items_.data(), count_};
  }  // NOLINT(google-explicit-constructor)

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

/// Of a kernel that has a block for each tile.
struct Launch {
  explicit Launch(std::int64_t tiles) : blocks(static_cast<int>(tiles)) {
    require(tiles < 1 << 30, "a call may have 2^30 tiles of work, but this one has {}", tiles);
  }

  int blocks;
  ArgumentList arguments;
};

}  // namespace warpkiln::kernels
