// The steps before and after the multiplication that take each element by itself.
#pragma once

#include "kernels/matmul/arguments.h"

namespace warpkiln::kernels {

/// `sums`, which is [outputs, tokens], times `factor` or else each token's own x_scale, plus the bias.
lang::Value scale_and_shift(const MatmulArguments& with, lang::Value sums, const lang::Value& factor,
                            const lang::Value& expert, const lang::Value& output, const lang::Value& token);

/// Copies x to `wide_x`.
void widen_x(const MatmulArguments& with);
/// Adds up `partials`, always in the same order.
void merge_partials(const MatmulArguments& with);

}  // namespace warpkiln::kernels
