// A scale can be folded into e5m2 weights if it is at most 26 exponents below a reference, and the reference makes no
// weight infinite.
#pragma once

#include "lang/kernel.h"

namespace warpkiln::kernels {

/// The greatest of each row of scales, or more if that is too small for its unit to be a normal f32.
lang::Value reference_of(const lang::Value& scales);
/// What to pass to a folded `scaled_dot`, and what to multiply its result by.
lang::Value relative_to(const lang::Value& reference, const lang::Value& scales);
lang::Value unit_of(const lang::Value& reference);
/// Whether a row with this reference, or with this relative scale, cannot be folded.
lang::Value is_too_wide(const lang::Value& reference, const lang::Value& relative);

}  // namespace warpkiln::kernels
