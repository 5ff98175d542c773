#pragma once

#include <functional>

#include "ir/builder.h"

namespace warpkiln::passes {

/// Appends the ops of a finder, in Lane IR for any target, and returns where `row` lies. `source` has the types of the
/// finder's values, and `outside` says what has become of those that it uses but does not define.
ir::Values find_row(ir::Builder& builder, const ir::Kernel& source, const ir::Block& finder, const ir::Values& row,
                    const std::function<ir::Value(ir::Value)>& outside);

/// Those values.
ir::Values used_from_outside(const ir::Block& finder);

}  // namespace warpkiln::passes
