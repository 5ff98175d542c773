#pragma once

#include "ir/ir.h"

namespace warpkiln::passes {

/// A relay is a `fill` (ring, ring) {shape, order}. It moves the first ring's next tile to the second's next slot, and
/// lays it out there as `target::fp8_shared_layout` says.
inline bool is_relay(const ir::Op& op) { return op.code == ir::Opcode::fill && op.attributes.has("order"); }

}  // namespace warpkiln::passes
