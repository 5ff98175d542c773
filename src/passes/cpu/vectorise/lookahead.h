#pragma once

#include <optional>

#include "ir/builder.h"

namespace warpkiln::passes::cpu {

/// Appends ops that work out what some scalars of a `for_range` will be on its next trip. Nothing if they stay the
/// same, or if they hang on more than the index and values from outside.
std::optional<ir::Values> on_next_trip(ir::Builder& builder, const ir::Op& loop, const ir::Values& scalars);

}  // namespace warpkiln::passes::cpu
