#pragma once

#include "ir/ir.h"

namespace warpkiln::passes {

/// Throws `ArgumentError` if the kernel has what only `lower_to_lanes` can lower: the shelf, or a store that adds.
void refuse_native_gpu_ops(const ir::Kernel& kernel);

}  // namespace warpkiln::passes
