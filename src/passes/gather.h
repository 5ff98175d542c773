#pragma once

#include <span>

#include "ir/builder.h"

namespace warpkiln::passes {

/// A `gather` in Lane IR, for any target: a guarded read for each element. The indices are all scalars or all vectors.
ir::Value gather_by_lane(ir::Builder& builder, ir::Value tensor, std::span<const ir::Value> indices);

}  // namespace warpkiln::passes
