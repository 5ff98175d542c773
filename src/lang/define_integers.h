#pragma once

#include "ir/ir.h"

namespace warpkiln::lang {

/// Makes integer divisions and shifts give on every device what they do in the interpreter. In CUDA, HIP and GLSL a
/// divisor of 0 or a count past the width is undefined, and a compiler then drops even the user's own test for it. The
/// library's kernels keep their operands in range, and so go without.
void define_integers(ir::Kernel& kernel);

}  // namespace warpkiln::lang
