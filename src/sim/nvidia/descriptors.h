#pragma once

#include <cstdint>

#include "sim/machine.h"
#include "sim/memory.h"
#include "sim/nvidia/matrices.h"

namespace warpkiln::sim::nvidia {

/// A wgmma's operand in shared memory, as the 64 bits of its descriptor give it.
class SharedOperand {
 public:
  /// With `transposed`, neighbours in memory are neighbours along M or N, and not along K.
  SharedOperand(const Launch& launch, std::uint32_t low, std::uint32_t high, bool transposed, DType type);

  /// Rows `first` to `first + 7` of A, or those columns of B: by k, and then by row or column.
  [[nodiscard]] RightMatrix read(const Warp& warp, const Event& event, int first) const;

 private:
  [[nodiscard]] Address along_k(int index, int half) const;
  [[nodiscard]] Address across_k(int first, int k) const;

  Address start_;
  Address leading_bytes_;
  Address stride_bytes_;
  int swizzle_bytes_;
  bool transposed_;
  DType type_;
  Address buffer_begin_ = 0;
  Address buffer_end_ = 0;
};

}  // namespace warpkiln::sim::nvidia
