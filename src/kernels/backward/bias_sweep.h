#pragma once

#include "kernels/backward/sweep.h"

namespace warpkiln::kernels {

/// Records the program that gives dBias. Each tile of it has one writer, which sums over every axis that was broadcast.
void sweep_bias(const Sweep& sweep);

}  // namespace warpkiln::kernels
