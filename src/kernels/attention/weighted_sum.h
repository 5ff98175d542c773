#pragma once

#include "lang/kernel.h"

namespace warpkiln::kernels {

/// The sum of weights times values, for each row of a tile.
///
/// Hopper sums fp8 products in 14 bits, so a term vanishes beside a sum 2^14 times its size, and loses much well before
/// that. So the dots add to a recent part, which now and then is settled: moved into a true f32 sum.
class WeightedSum {
 public:
  /// With 0 for `settle_blocks`, the dots hold all of it.
  WeightedSum(int rows, int columns, int settle_blocks);

  void add(const lang::Value& weights, const lang::Value& values) { recent_ = dot(weights, values, recent_); }
  /// By a factor for each row.
  void scale(const lang::Value& factor);
  /// Call once for each block, where waiting for the last `add` costs nothing.
  void settle_if_due();
  [[nodiscard]] lang::Value total() const;

 private:
  int settle_blocks_;
  lang::Value recent_, settled_;
  lang::Value
      owed_;  ///< The factor that `settled_` has yet to get. So only settling touches it, and it may be spilled.
  lang::Value blocks_left_;
};

}  // namespace warpkiln::kernels
