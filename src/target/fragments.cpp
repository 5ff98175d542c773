#include "target/fragments.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "support/error.h"

namespace warpkiln::target {

void require_gpu_extents(layout::Point extents) {
  for (const int extent : extents) {
    require(extent % 8 == 0 || std::has_single_bit(static_cast<unsigned>(extent)),
            "on a GPU a tile's extents must be 1, 2, 4 or multiples of 8, but one is {}", extent);
  }
}

layout::Layout register_layout(layout::Point extents, int warps) {
  require_gpu_extents(extents);
  const int atom_rows = extents[0] % 16 == 0 ? 16 : 8;
  const int strips = std::max(extents[0] / atom_rows, 1);
  const int sharing = std::gcd(strips, warps);

  layout::Layout fragments;
  fragments.registers.bases = {{0, 1}};
  if (atom_rows == 16) fragments.registers.bases.push_back({8, 0});
  fragments.lanes.bases = {{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}};
  const auto repeat = [](layout::Dimension& dimension, int count, layout::Point step) {
    if (count > 1) dimension.repeats.push_back({count, step});
  };
  repeat(fragments.registers, extents[1] / 8, {0, 8});
  repeat(fragments.registers, strips / sharing, {sharing * atom_rows, 0});
  repeat(fragments.warps, sharing, {atom_rows, 0});
  repeat(fragments.warps, warps / sharing, {0, 0});
  return layout::fold(fragments, extents);
}

bool can_spread(int rows, int warps) { return rows % warps == 0 && 8 % (rows / warps) == 0; }

layout::Layout spread_layout(layout::Point extents, int warps) {
  require_gpu_extents(extents);
  const int rows = extents[0] / warps;
  layout::Layout spread;
  spread.registers.bases = {{0, 1}};
  spread.lanes.bases = {{0, 2}, {0, 4}};
  int atom_columns = 8;
  for (int freed = rows; freed < 8; freed *= 2) {
    const bool divides = extents[1] % (2 * atom_columns) == 0;
    spread.lanes.bases.push_back({0, divides ? atom_columns : 0});
    if (divides) atom_columns *= 2;
  }
  for (int row = 1; row < rows; row *= 2) spread.lanes.bases.push_back({row, 0});
  if (extents[1] > atom_columns) spread.registers.repeats = {{extents[1] / atom_columns, {0, atom_columns}}};
  if (warps > 1) spread.warps.repeats = {{warps, {rows, 0}}};
  return layout::fold(spread, extents);
}

int panel_bytes(const ir::Type& tile) { return std::gcd(tile.shape[1] * numeric::bytes(tile.element), 128); }

bool fits_panels(const ir::Type& tile) { return tile.shape[0] % 8 == 0 && panel_bytes(tile) >= 16; }

layout::Layout shared_layout(const ir::Type& tile) {
  if (fits_panels(tile)) return layout::swizzled(tile.extents(), numeric::bytes(tile.element), panel_bytes(tile));
  layout::Layout rows;
  rows.offsets.repeats = {{tile.shape[1], {0, 1}}, {tile.shape[0], {1, 0}}};
  return rows;
}

bool fits_matrix_unit(const Target& target, const ir::Type& a, const ir::Type& b, int warps) {
  if (target.matrix_unit == MatrixUnit::vectors || a.element != b.element) return false;
  if (a.element != DType::f16 && a.element != DType::bf16) return false;
  if (a.shape[0] % fragment_extent != 0 || b.shape[0] % fragment_extent != 0 || b.shape[1] % fragment_extent != 0) {
    return false;
  }
  return target.matrix_unit != MatrixUnit::warpgroup ||
         std::gcd(a.shape[0] / fragment_extent, warps) % warps_in_group == 0;
}

}  // namespace warpkiln::target
