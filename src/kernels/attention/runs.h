// The kernel's side of a `KeySplit`: how the blocks of a sequence, whose length only the device may know, are cut.
#pragma once

#include "kernels/attention/arguments.h"

namespace warpkiln::kernels {

/// The length of each run, where there is room for `most_parts`.
lang::Value blocks_in_run(const AttentionArguments& with, const lang::Value& blocks, const lang::Value& most_parts);

/// No tile of a sequence has more parts than this. Its `length` is unchecked, and may be a tile of lengths.
lang::Value most_parts_for(const AttentionArguments& with, const lang::Value& length);

}  // namespace warpkiln::kernels
