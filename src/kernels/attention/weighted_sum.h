#pragma once

#include "lang/kernel.h"

namespace warpkiln::kernels {

/// The sum of weights times values, for each row of a tile.
///
/// Hopper sums fp8 products in 14 bits, so a term vanishes beside a sum 2^14 times its size, and loses much well before
/// that. So the dots add to a recent part, which now and then is settled: moved into a true f32 sum.
class WeightedSum {
 public:
  /// With 0 for `settle_blocks`, the dots hold all of it. If `transposed`, they hold it with a column for each row.
  /// If `shelved`, the settled part takes the kernel's shelf, and a new sum replaces the one before it.
  WeightedSum(int rows, int columns, int settle_blocks, bool transposed = false, bool shelved = false);

  void add(const lang::Value& weights, const lang::Value& values);
  /// By a factor for each row.
  void scale(const lang::Value& factor);
  /// Call once for each block, where waiting for the last `add` costs nothing.
  void settle_if_due();
  [[nodiscard]] int columns() const { return transposed_ ? recent_.rows() : recent_.columns(); }
  [[nodiscard]] lang::Value total() const { return turned(held()); }
  /// The total, times a factor for each row.
  [[nodiscard]] lang::Value times(const lang::Value& factor) const { return turned(held() * turned(factor)); }

 private:
  [[nodiscard]] lang::Value turned(const lang::Value& tile) const { return transposed_ ? transpose(tile) : tile; }
  [[nodiscard]] lang::Value held() const;
  void set_settled(const lang::Value& sum);

  int settle_blocks_;
  bool transposed_, shelved_;
  lang::Value recent_, settled_;
  /// The factor that the settled part has yet to get. So only settling touches that part, and it needs no registers.
  lang::Value owed_;
  lang::Value blocks_left_;
};

}  // namespace warpkiln::kernels
