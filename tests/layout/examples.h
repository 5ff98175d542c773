// Layouts for the tests: the hardware's own, and random ones.
#pragma once

#include <algorithm>
#include <bit>
#include <ostream>
#include <random>
#include <vector>

#include "ir/text.h"
#include "layout/layout.h"
#include "support/integers.h"

namespace warpkiln::layout {

// NOLINTNEXTLINE(readability-identifier-naming): the name that GoogleTest looks for.
inline void PrintTo(const Layout& layout, std::ostream* stream) { *stream << ir::print(layout); }

inline Layout accumulator(int warps, int columns) {
  return {.registers = {{{0, 1}, {8, 0}}, {{columns / 8, {0, 8}}}},
          .lanes = {{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}},
          .warps = {{}, {{warps, {16, 0}}}}};
}

/// Calls `visit(register, lane, warp)` for each place.
template <typename Visit>
void for_each_place(const Layout& layout, const Visit& visit) {
  for (int warp = 0; warp < layout.warps.size(); ++warp) {
    for (int lane = 0; lane < layout.lanes.size(); ++lane) {
      for (int index = 0; index < layout.registers.size(); ++index) visit(index, lane, warp);
    }
  }
}

class RandomLayouts {
 public:
  explicit RandomLayouts(unsigned seed) : engine_(seed) {}

  int below(int bound) { return static_cast<int>(engine_() % static_cast<unsigned>(bound)); }

  Point extents() { return {(below(4) == 0 ? 3 : 1) << below(5), (1 + 2 * below(3)) << below(6)}; }

  /// A layout of one warp of 32 lanes, with copies and swizzles now and then.
  Layout in_one_warp(Point extents) {
    Layout layout;
    std::vector<Point> bases;
    for (const int axis : {0, 1}) {
      const int most = std::countr_zero(static_cast<unsigned>(extents[axis]));
      const int atom = 1 << std::max(most - below(2), 0);
      for (int unit = 1; unit < atom; unit *= 2) bases.push_back(along(axis, unit));
      layout.registers.repeats.push_back({extents[axis] / atom, along(axis, atom)});
    }
    shuffle(layout.registers.repeats);
    while (length(bases) < 5 || below(5) == 0) bases.push_back({0, 0});
    shuffle(bases);
    while (below(3) == 0) {
      Point& changed = bases[below(length(bases))];
      const Point& added = bases[below(length(bases))];
      if (&changed != &added) changed = {changed[0] ^ added[0], changed[1] ^ added[1]};
    }
    layout.lanes.bases = {bases.begin(), bases.begin() + 5};
    layout.registers.bases = {bases.begin() + 5, bases.end()};
    return layout;
  }

  /// Four warps share out the tile as far as it divides, and hold copies beyond that.
  Layout in_four_warps(Point extents) {
    Dimension warps;
    for (int bit = 0; bit < 2; ++bit) {
      const int axis = below(2);
      const bool divides = extents[axis] % 2 == 0;
      if (divides) extents[axis] /= 2;
      warps.repeats.push_back({2, along(axis, divides ? extents[axis] : 0)});
    }
    Layout layout = in_one_warp(extents);
    layout.warps = warps;
    return layout;
  }

 private:
  static Point along(int axis, int distance) { return axis == 0 ? Point{distance, 0} : Point{0, distance}; }

  // Not std::shuffle, whose results differ between libraries.
  template <typename Item>
  void shuffle(std::vector<Item>& items) {
    for (int last = length(items) - 1; last > 0; --last) std::swap(items[last], items[below(last + 1)]);
  }

  std::mt19937 engine_;
};

}  // namespace warpkiln::layout
