// What the matmul's kernels share.
#pragma once

#include "kernels/matmul/arguments.h"

namespace warpkiln::kernels {

// A scale can be folded into e5m2 weights if it is at most 26 exponents below a reference, and the reference makes no
// weight infinite.

/// The greatest of each row of scales, or more if that is too small for its unit to be a normal f32.
lang::Value reference_of(const lang::Value& scales);
/// What to pass to a folded `scaled_dot`, and what to multiply its result by.
lang::Value relative_to(const lang::Value& reference, const lang::Value& scales);
lang::Value unit_of(const lang::Value& reference);
/// Whether a row with this reference, or with this relative scale, cannot be folded.
lang::Value is_too_wide(const lang::Value& reference, const lang::Value& relative);

/// `sums`, which is [outputs, tokens], times `factor` or else each token's own x_scale, plus the bias.
lang::Value scale_and_shift(const MatmulArguments& with, lang::Value sums, const lang::Value& factor,
                            const lang::Value& expert, const lang::Value& output, const lang::Value& token);

/// Sets the verdict, and copies the scales to `survey`, where the copy engine can reach them whatever their rows were.
void survey_scales(const MatmulArguments& with);
/// Copies x to `wide_x`.
void widen_x(const MatmulArguments& with);
/// Adds up `partials`, always in the same order.
void merge_partials(const MatmulArguments& with);

}  // namespace warpkiln::kernels
