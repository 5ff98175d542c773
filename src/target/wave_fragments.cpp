#include "target/wave_fragments.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "support/integers.h"
#include "target/fragments.h"

namespace warpkiln::target {
namespace {

using layout::Layout;
using layout::Point;

/// Of 16 columns, those that one lane holds.
int columns_in_lane(const Target& target) { return fragment_extent * fragment_extent / target.lanes; }

void add_repeat(layout::Dimension& dimension, int count, Point step) {
  if (count > 1) dimension.repeats.push_back({count, step});
}

/// 16 x 16 in one warp, with `run` columns in each lane. Lanes hold copies if there are too many.
Layout wave_fragment(const Target& target, int run) {
  Layout fragment;
  for (int column = 1; column < run; column *= 2) fragment.registers.bases.push_back({0, column});
  fragment.lanes.bases = {{1, 0}, {2, 0}, {4, 0}, {8, 0}};
  for (int column = run; fragment.lanes.size() < target.lanes; column *= 2) {
    fragment.lanes.bases.push_back({0, column % fragment_extent});
  }
  return fragment;
}

Layout in_wave_fragments(const Target& target, int run, Point extents, int warps) {
  const Point atom{extents[0] % 16 == 0 ? 16 : 8, extents[1] % 16 == 0 ? 16 : 8};
  const int strips = std::max(extents[0] / atom[0], 1);
  const int sharing = std::gcd(strips, warps);
  Layout fragments = layout::fold(wave_fragment(target, run), atom);
  add_repeat(fragments.registers, extents[1] / atom[1], {0, atom[1]});
  add_repeat(fragments.registers, strips / sharing, {sharing * atom[0], 0});
  add_repeat(fragments.warps, sharing, {atom[0], 0});
  add_repeat(fragments.warps, warps / sharing, {0, 0});
  return layout::fold(fragments, extents);
}

int operand_run(const Target& target) { return target.wave.replicated ? fragment_extent : columns_in_lane(target); }

/// Row after row, with a gap after each, so that 8 rows start in different banks. The mover leaves gaps only after a
/// power of two of bytes, up to 1024: shorter rows are widened to one, and longer rows get several gaps.
Layout padded_rows(const ir::Type& tile, int gap_bytes) {
  const int bytes = numeric::bytes(tile.element);
  const int row_bytes = tile.shape[1] * bytes;
  const int widened = static_cast<int>(std::bit_ceil(static_cast<unsigned>(row_bytes)));
  const int atom = (widened <= 1024 ? widened : std::gcd(row_bytes, 1024)) / bytes;
  Layout rows{.padding = gap_bytes / bytes};
  for (int column = 1; column < atom; column *= 2) rows.offsets.bases.push_back({0, column});
  add_repeat(rows.offsets, divide_up(tile.shape[1], atom), {0, atom});
  add_repeat(rows.offsets, tile.shape[0], {1, 0});
  return rows;
}

/// Panels of 16-bit elements, swizzled so that the lanes which one pass over the banks serves all use different ones.
Layout swizzled_for_lanes(const Target& target, const ir::Type& tile) {
  constexpr int line = 64;
  const int run = std::min(operand_run(target), 8);
  const int columns = panel_bytes(tile) / 2;
  const std::vector<Point> lanes = wave_b_fragment(target).lanes.bases;
  Layout panels;
  for (int column = 1; column < columns; column *= 2) panels.offsets.bases.push_back({0, column});
  for (int bit = 0; bit < 4; ++bit) {
    panels.offsets.bases.push_back({lanes[bit][0], (columns << bit) / line * run % columns});
  }
  add_repeat(panels.offsets, tile.shape[0] / fragment_extent, {fragment_extent, 0});
  add_repeat(panels.offsets, tile.shape[1] / columns, {0, columns});
  return panels;
}

}  // namespace

Layout register_layout(const Target& target, Point extents, int warps) {
  if (target.matrix_unit != MatrixUnit::wave) return register_layout(extents, warps);
  require_gpu_extents(extents);
  return in_wave_fragments(target, columns_in_lane(target), extents, warps);
}

Layout wave_a_layout(const Target& target, Point extents, int warps) {
  return in_wave_fragments(target, operand_run(target), extents, warps);
}

Layout wave_b_fragment(const Target& target) {
  Layout fragment = wave_fragment(target, operand_run(target));
  // Odd rows of the sums go to the upper half of the warp, which is to hold columns 8 to 15.
  if (target.wave.replicated) fragment.lanes.bases = {{8, 0}, {1, 0}, {2, 0}, {4, 0}, {0, 0}};
  return fragment;
}

Layout slot_layout(const Target& target, const ir::Type& tile, bool read_down) {
  if (target.copy_engine == CopyEngine::mover) return padded_rows(tile, read_down ? 32 : 16);
  if (target.copy_engine != CopyEngine::registers || numeric::bits(tile.element) != 16 ||
      tile.shape[0] % fragment_extent != 0 || tile.shape[1] % fragment_extent != 0) {
    return shared_layout(tile);
  }
  // No read transposes here, so the writes do: once for the block, and not once for each warp.
  if (!read_down) return swizzled_for_lanes(target, tile);
  return layout::transpose(swizzled_for_lanes(target, ir::tile_type(tile.element, tile.shape[1], tile.shape[0])));
}

Layout carrier_layout(const Target& target, const ir::Type& tile, bool read_down, int warps) {
  Layout carrier;
  Point covered{1, 1};
  const auto extend = [&](layout::Dimension& dimension, int axis, int places) {
    for (; dimension.size() < places && tile.shape[axis] % (2 * covered[axis]) == 0; covered[axis] *= 2) {
      dimension.bases.push_back(axis == 0 ? Point{covered[0], 0} : Point{0, covered[1]});
    }
  };
  const int piece = target.vector_bytes / numeric::bytes(tile.element);
  extend(carrier.registers, 1, piece);
  // A thread that has several rows can write them to a transposed slot together.
  const int pieces = tile.count() / piece;
  if (read_down) extend(carrier.registers, 0, piece * std::gcd(pieces / std::gcd(pieces, warps * target.lanes), 4));
  extend(carrier.lanes, 1, read_down ? 4 : 8);
  extend(carrier.lanes, 0, target.lanes);
  extend(carrier.lanes, 1, target.lanes);
  while (carrier.lanes.size() < target.lanes) carrier.lanes.bases.push_back({0, 0});

  for (const int axis : {0, 1}) {
    const auto step = [&](int distance) { return axis == 0 ? Point{distance, 0} : Point{0, distance}; };
    const int atoms = tile.shape[axis] / covered[axis];
    const int sharing = std::gcd(atoms, warps / carrier.warps.size());
    add_repeat(carrier.warps, sharing, step(covered[axis]));
    add_repeat(carrier.registers, atoms / sharing, step(sharing * covered[axis]));
  }
  add_repeat(carrier.warps, warps / carrier.warps.size(), {0, 0});
  return carrier;
}

}  // namespace warpkiln::target
