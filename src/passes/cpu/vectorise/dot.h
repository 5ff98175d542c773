#pragma once

#include <functional>
#include <optional>

#include "passes/cpu/vectorise/loops.h"

namespace warpkiln::passes::cpu {

/// Whether a dot with this left factor had better take a column-major right one as it lies than transpose it. Its
/// vectors then run along the depth, and each result costs a sum across lanes.
inline bool sums_along_vectors(int rows, int depth, int lanes) { return 2 * rows <= lanes && depth % lanes == 0; }

/// Whether a dot with so few rows had better unpack its right factor once for each of them than store it.
inline bool unpacks_on_the_way(int rows) { return rows <= 4; }

/// A column-major right factor that lies nowhere, and is worked out a run of one column at a time.
struct ComputedFactor {
  int run = 0;
  /// The vectors of run `step` of a column.
  std::function<ir::Values(const Index& step, const Index& column)> vectors;
  /// Which of a vector's elements each lane holds.
  std::function<int(int lane)> order;
};

/// result = a b + initial, in f32. `b` is row-major, unless `sums_along_vectors` and `a` is row-major.
struct Dot {
  StoredTile a;
  StoredTile b;
  std::optional<ComputedFactor> computed_b;  ///< In place of `b`.
  VectorAt initial;                          ///< May read `result`, at the same place.
  StoredTile result;
  /// Appends part `step` of `steps` of some other work, which is spread evenly through the dot.
  std::function<void(const Index& step, int steps)> meanwhile;
};

void multiply(Loops& loops, const Dot& dot);

}  // namespace warpkiln::passes::cpu
