#pragma once

#include "ir/ir.h"
#include "sim/machine.h"

namespace warpkiln::sim {

/// Runs `sync_threads` or `arrive_threads`.
Step run_named_barrier(Warp& warp, const ir::Op& op);

}  // namespace warpkiln::sim
