// The loops that read the scales as the caller gave them, a trip's at a time.
#pragma once

#include "kernels/matmul/tiles.h"

namespace warpkiln::kernels {

/// Each step's weights become bf16, which holds any of them exactly.
MatmulSums sum_widened(const MatmulTiles& tiles, const MatmulJob& job, int contraction, int steps);

/// Each trip's scales are taken relative to the greatest of their row, and so fit in the exponents of e5m2 weights. The
/// reference is put back as each step's product joins the total. If they do not fit, the job's ticket is put aside.
MatmulSums sum_folded(const MatmulTiles& tiles, const MatmulJob& job, const Tickets& tickets);

/// Asks for the start of the job's weights and scales, as much as the schedule's `head_start`.
void prefetch_weights(const MatmulArguments& with, const MatmulJob& job);

}  // namespace warpkiln::kernels
