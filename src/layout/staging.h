#pragma once

#include "layout/layout.h"

namespace warpkiln::layout {

// Shared memory serves one line of 32 banks, each a word wide, in a pass. An access of more than a word a lane is
// served to a part of the warp at a time: as many lanes as fill a line.
inline constexpr int bank_bits = 32;
inline constexpr int line_bits = 32 * bank_bits;
inline constexpr int widest_access_bits = 128;

/// A layout in shared memory that keeps the runs of both layouts whole, and spreads the lanes of both over the banks.
Layout staging_layout(const Layout& from, const Layout& to, int element_bits);

}  // namespace warpkiln::layout
