#pragma once

#include <cstdint>

#include "ir/ir.h"
#include "sim/machine.h"

namespace warpkiln::sim {

/// Runs `sync_threads` or `arrive_threads` at barrier `id`.
Step run_named_barrier(Warp& warp, const ir::Op& op, std::int64_t id);

}  // namespace warpkiln::sim
