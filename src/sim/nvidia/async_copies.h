#pragma once

#include <vector>

#include "ir/ir.h"
#include "sim/machine.h"

namespace warpkiln::sim::nvidia {

/// cp.async. Each thread commits and waits for its own copies.
class AsyncCopies {
 public:
  explicit AsyncCopies(const Launch& launch);

  void copy(Warp& warp, const ir::Op& op);
  void commit(const Warp& warp);
  void wait(const Warp& warp, const ir::Op& op);
  void finish(const Warp& warp) const;

 private:
  std::vector<std::vector<CommitGroups>> groups_;  ///< By warp and lane.
};

}  // namespace warpkiln::sim::nvidia
