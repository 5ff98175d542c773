#pragma once

#include <vector>

#include "kernels/formula/traced_formula.h"

namespace warpkiln::kernels {

/// Bounds on an integer, inclusive. A double is exact wherever 32 bits are in question.
struct Range {
  double least = -0x1p63;
  double most = 0x1p63;

  [[nodiscard]] bool within(double low, double high) const { return low <= least && most <= high; }
  [[nodiscard]] bool fits_32_bits() const { return within(-0x1p31, 0x1p31 - 1); }
};

/// For each step that gives an integer or a boolean, what it can be for any real query and key, and any arrays.
std::vector<Range> ranges_of(const Recipe& recipe);

}  // namespace warpkiln::kernels
