// The kernel's side of a `KeySplit`: how the blocks of a sequence, whose length only the device may know, are cut.
#pragma once

#include "kernels/attention/arguments.h"

namespace warpkiln::kernels {

/// The length of each run, where there is room for `most_parts`.
lang::Value blocks_in_run(const AttentionArguments& with, const lang::Value& blocks, const lang::Value& most_parts);

/// No tile of the call has more parts than this. A cache may have room for far longer sequences than it holds, and
/// drawing a ticket for each part that they lack would take longer than reading them.
lang::Value parts_in_use(const AttentionArguments& with);

}  // namespace warpkiln::kernels
