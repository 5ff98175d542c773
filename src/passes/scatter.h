#pragma once

#include "ir/builder.h"

namespace warpkiln::passes {

/// Whether the op is an `atomic_add` or `atomic_maximum` of tiles.
bool is_scatter(const ir::Kernel& kernel, const ir::Op& op);

/// One element of such an op in Lane IR, for any target.
void scatter_element(ir::Builder& builder, ir::Opcode code, ir::Value tensor, ir::Value index, ir::Value value);

}  // namespace warpkiln::passes
