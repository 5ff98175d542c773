// From a program in the tile language to Tile IR. This header brings in the public language and the library's
// additions.
#pragma once

#include <string>

#include "ir/ir.h"
#include "lang/control.h"
#include "lang/math.h"
#include "lang/memory.h"
#include "lang/tactics.h"
#include "lang/value.h"

namespace warpkiln::lang {

/// Runs `program` and returns what it recorded, verified. A user's kernel has a `line`, and its mistakes name theirs.
ir::Kernel build_kernel(std::string name, const Team& team, const Body& program, const Tactics& tactics = {},
                        const ir::SourceLine& line = {});

/// With the promise of an alignment: see `ir::Type`.
GlobalTensor tensor_argument(DType dtype, ir::Shape shape, int alignment);

}  // namespace warpkiln::lang
