#pragma once

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// Each thread fetches the codes and scales of its own elements of the result, whatever the result's layout.
ir::Value lower_unpack(Lowering& lowering, const ir::Op& op);

}  // namespace warpkiln::passes::lanes
