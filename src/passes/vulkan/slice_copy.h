#pragma once

#include "passes/vulkan/operands.h"

namespace warpkiln::passes::subgroups {

/// What one thread writes at once of an operand that matrices will read.
inline constexpr int piece_elements = 8;

/// Moves the slice of a loaded operand that has this shape, and starts at `first` along the contraction, from its
/// tensor to shared memory. Each read is a branch marked `fetch`, for `fetch_ahead`.
void copy_slice(Lowering& lowering, const Operand& operand, Reader reader, const ir::Shape& shape, Index first,
                const Staged& staged);

}  // namespace warpkiln::passes::subgroups
