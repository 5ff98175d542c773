#pragma once

#include <vector>

#include "ir/ir.h"
#include "sim/machine.h"
#include "sim/nvidia/mbarriers.h"

namespace warpkiln::sim::nvidia {

/// cp.async. Each thread commits and waits for its own copies, or has a barrier wait for them.
class AsyncCopies {
 public:
  explicit AsyncCopies(const Launch& launch);

  void copy(Warp& warp, const ir::Op& op);
  /// Makes the running phase of the op's barrier wait for the copies that each lane has in flight.
  void attach(Warp& warp, const ir::Op& op, Mbarriers& barriers);
  void commit(const Warp& warp);
  void wait(const Warp& warp, const ir::Op& op);
  void finish(const Warp& warp) const;

 private:
  std::vector<std::vector<CommitGroups>> groups_;             ///< By warp and lane.
  std::vector<std::vector<std::vector<Event*>>> unattached_;  ///< Likewise.
};

}  // namespace warpkiln::sim::nvidia
