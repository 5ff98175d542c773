#pragma once

#include <map>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// Dots on AMD's matrix instructions. A slice is all of `b` for one step of the contraction, and a fragment is what one
/// instruction takes of it. The kernel's `read_ahead` and `read_slices` say how early fragments leave shared memory.
class WaveDots {
 public:
  explicit WaveDots(Lowering& lowering) : lowering_(lowering) {}

  /// Reads the first slice of the op's operand, for the next dot that takes it.
  void preread(const ir::Op& op);
  ir::Value multiply(const ir::Op& op);

 private:
  Lowering& lowering_;
  std::map<ir::Value, ir::Values> first_slices_;
};

}  // namespace warpkiln::passes::lanes
