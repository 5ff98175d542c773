#pragma once

#include "passes/cpu/vectorise/dot.h"
#include "passes/cpu/vectorise/loops.h"

namespace warpkiln::passes::cpu {

/// The operands of an `unpack`.
class ScaledCodes {
 public:
  /// `codes` is row-major, and `scales` gives vectors of i32. This appends the loop that decodes the scales.
  ScaledCodes(Loops& loops, const StoredTile& codes, const VectorAt& scales, const ir::Type& result);

  void unpack_to(const StoredTile& result) const;
  /// The transpose of the result.
  [[nodiscard]] ComputedFactor as_factor() const;

 private:
  /// The values of one block. With `interleaved`, a vector's lanes take its two halves by turns.
  [[nodiscard]] ir::Values block(const Index& row, const Index& block, bool interleaved) const;

  Loops* loops_;
  StoredTile codes_;
  StoredTile factors_;
  bool packed_;
};

}  // namespace warpkiln::passes::cpu
