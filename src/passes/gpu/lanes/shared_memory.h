// Moving tiles between registers and shared memory.
#pragma once

#include <vector>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// Finds elements of a shared tile that lie at fixed distances from a point that differs from thread to thread. Most of
/// each distance ends up as a constant, which the instruction holds for free.
class SharedCursor {
 public:
  SharedCursor(const SharedTile& tile, const ThreadPoint& point);
  [[nodiscard]] Index at(layout::Point distance) const;

 private:
  SharedTile tile_;
  ThreadPoint point_;
  layout::Point atom_;
  Index in_atom_, atom_start_;
  int bits_in_atom_ = 0;
};

/// Reads 8 x 8 blocks of 16-bit elements, four at a time, in the order of the matrix instructions' fragments.
class BlockReader {
 public:
  /// The second and third block lie at `steps` from the first, and the fourth at their sum. `warps` says where each
  /// warp's blocks start.
  BlockReader(Lowering& lowering, const SharedTile& tile, std::array<layout::Point, 2> steps,
              const layout::Dimension& warps);
  [[nodiscard]] ir::Value read(layout::Point first) const;

 private:
  Lowering& lowering_;
  ir::Value buffer_;
  bool transposed_;
  SharedCursor cursor_;
};

/// Whether each 8 elements along `axis` that start at a multiple of 8 lie in a row in memory, equally aligned.
bool has_rows_of_8(const layout::Layout& shared, int axis);
/// How many registers in a row are also in a row in memory, for every thread.
int shared_run(const Lowering& lowering, const SharedTile& tile, const layout::Layout& layout);

ir::Value read_shared(Lowering& lowering, const SharedTile& tile, const layout::Layout& layout);
void write_shared(Lowering& lowering, const SharedTile& tile, ir::Value vector, const layout::Layout& layout);

/// Writes the tile for the whole team to read, or with `for_engines` its matrix unit, once all have done with the old
/// one.
void publish(Lowering& lowering, const SharedTile& tile, ir::Value vector, const layout::Layout& layout,
             bool for_engines);

/// What a swizzled tile's start must be a multiple of.
inline constexpr int swizzle_alignment_bytes = 1024;

}  // namespace warpkiln::passes::lanes
