// The layouts that a GPU's matrix instructions ask for.
#pragma once

#include "ir/type.h"
#include "target/target.h"

namespace warpkiln::target {

/// The least rows, columns and contraction of a matrix instruction, per warp.
inline constexpr int fragment_extent = 16;
inline constexpr int warps_in_group = 4;

void require_gpu_extents(layout::Point extents);

/// How `warps` of an NVIDIA GPU hold a tile in registers: as the accumulator of the matrix instructions, which for
/// 16-bit elements is also their first operand. The warps share out the rows, and hold copies if there are too few.
layout::Layout register_layout(layout::Point extents, int warps);

/// For a tile of at most 8 rows a warp, which no matrix instruction touches. The warps share out the rows all the same,
/// and the lanes that this frees take more columns.
layout::Layout spread_layout(layout::Point extents, int warps);
bool can_spread(int rows, int warps);

/// Whether a tile of this type can lie in swizzled panels, as the copy engines and the matrix instructions need.
bool fits_panels(const ir::Type& tile);
/// The width of those panels: the widest that divides a row.
int panel_bytes(const ir::Type& tile);
/// Panels if the tile fits them, else row after row.
layout::Layout shared_layout(const ir::Type& tile);

bool fits_matrix_unit(const Target& target, const ir::Type& a, const ir::Type& b, int warps);

}  // namespace warpkiln::target
