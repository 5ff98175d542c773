#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "ir/argument.h"
#include "ir/type.h"
#include "sim/races.h"

namespace warpkiln::sim {

/// What an index counts from, and how far it may go: an allocation or a tensor.
class Buffer {
 public:
  Buffer(const ir::Type& type, Space space, int offset);
  Buffer(const ir::Type& type, const ir::TensorArgument& tensor);

  /// Faults unless `count` elements from `index` on are all the buffer's own.
  void check_bounds(int lane, std::int64_t index, std::int64_t count) const;
  /// Whether both are tensors, and their spans meet.
  [[nodiscard]] bool overlaps(const Buffer& other) const;

  [[nodiscard]] bool empty() const { return begin_ == end_; }
  [[nodiscard]] int end_offset() const { return offset + static_cast<int>(end_) * element_bytes; }
  [[nodiscard]] int count() const { return static_cast<int>(end_); }
  [[nodiscard]] std::byte* host_address(std::int64_t index) const {
    return static_cast<std::byte*>(tensor.data) + index * element_bytes;
  }

  Space space;
  DType element;
  int element_bytes;
  int offset = 0;  ///< In shared memory, in bytes.
  int rank = 0;
  ir::TensorArgument tensor;
  bool may_change = false;  ///< Of a tensor: the kernel writes within its span.

 private:
  [[nodiscard]] bool in_gap(std::int64_t index) const;

  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
  /// Stride and size, widest first, of a view that skips elements and whose axes nest.
  std::vector<std::pair<std::int64_t, std::int64_t>> sparse_axes_;
};

}  // namespace warpkiln::sim
