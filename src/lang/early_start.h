// Overlapping the start of a kernel with the end of the one before it on the stream. Only sm_90a does.
#pragma once

#include "lang/value.h"

namespace warpkiln::lang {

/// Lets the kernel start early. It sets itself up and runs its prefetches, and then waits for the one before.
void start_early();

/// A hint that this tile will soon be loaded. It only fills a cache that sees every write, so it is safe while another
/// kernel still writes the tensor. Outside every loop and branch, and before the kernel first uses global memory.
void prefetch(const GlobalTensor& tensor, const Coordinates& at, int rows, int columns);

}  // namespace warpkiln::lang
