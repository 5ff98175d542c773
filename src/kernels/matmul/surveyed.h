#pragma once

#include "kernels/matmul/tiles.h"

namespace warpkiln::kernels {

/// The loop for many tokens, which takes its scales from the survey. Each step's weights are read while the matrix
/// unit multiplies those of the step before.
MatmulSums sum_surveyed(const MatmulTiles& tiles, const MatmulJob& job);

}  // namespace warpkiln::kernels
