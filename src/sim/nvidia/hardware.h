#pragma once

#include "sim/memory.h"

namespace warpkiln::sim::nvidia {

inline constexpr int warp_lanes = 32;
inline constexpr int warpgroup_warps = 4;

/// The address of shared offset 0: the driver keeps the first KiB.
inline constexpr Address shared_base = 1024;

/// The unit that swizzles move, and that copies and matrix loads take.
inline constexpr int chunk_bytes = 16;

/// A swizzle xors bits 7 and up of an address into bits 4 and up: three of them if it is 128 bytes wide, two if 64, and
/// one if 32. Width 0 is no swizzle.
inline Address swizzled(Address address, int width_bytes) {
  return width_bytes == 0 ? address : address ^ (address >> 7 & (width_bytes / chunk_bytes - 1)) << 4;
}

}  // namespace warpkiln::sim::nvidia
