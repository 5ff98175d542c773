#include "sim/named_barriers.h"

#include <algorithm>

#include "sim/violation.h"
#include "support/integers.h"

namespace warpkiln::sim {
namespace {

void arrive(Warp& warp, NamedBarrier& barrier, std::int64_t id, int threads) {
  ThreadBlock& block = *warp.block;
  const int lanes = warp.launch().lanes;
  if (threads <= 0 || threads % lanes != 0) violate(0, "misused barrier: {} threads are not whole warps", threads);
  if (!barrier.arrived_warps.empty() && threads != barrier.threads) {
    violate(0, "misused barrier: this warp counts {} threads at named barrier {}, and another {}", threads, id,
            barrier.threads);
  }
  if (std::count(barrier.arrived_warps.begin(), barrier.arrived_warps.end(), warp.index) > 0 ||
      block.ordering.clock(warp.index, 0).at(block.index, barrier.signal) < barrier.phases) {
    violate(0, "misused barrier: this warp can arrive at named barrier {} before its last use has ended", id);
  }
  barrier.threads = threads;
  barrier.arrived_warps.push_back(warp.index);
  block.ordering.release(warp.index, warp.all(), barrier.gathered);
  if (length(barrier.arrived_warps) * lanes < threads) return;

  barrier.gathered.raise(block.index, barrier.signal, ++barrier.phases);
  barrier.released = barrier.gathered;
  barrier.gathered = {};
  barrier.arrived_warps.clear();
  ++block.progress;
}

}  // namespace

Step run_named_barrier(Warp& warp, const ir::Op& op, std::int64_t id) {
  warp.converge();
  if (id < 0 || id >= length(warp.block->named_barriers)) violate(0, "misused barrier: no named barrier has id {}", id);
  NamedBarrier& barrier = warp.block->named_barriers[id];
  const Time phase = warp.awaited_phase.value_or(barrier.phases);
  if (!warp.awaited_phase) arrive(warp, barrier, id, op.attributes.count("threads"));
  if (op.code == ir::Opcode::arrive_threads) return Step::done;

  if (barrier.phases == phase) {
    warp.awaited_phase = phase;
    return warp.wait_for(fmt::format("named barrier {}, to fill with {} threads", id, barrier.threads));
  }
  warp.awaited_phase.reset();
  warp.block->ordering.acquire(warp.index, warp.all(), barrier.released);
  ++warp.barriers_passed;
  return Step::done;
}

}  // namespace warpkiln::sim
