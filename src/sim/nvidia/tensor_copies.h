#pragma once

#include <map>
#include <vector>

#include "ir/ir.h"
#include "sim/machine.h"
#include "sim/nvidia/mbarriers.h"

namespace warpkiln::sim::nvidia {

/// What a tensor map copies at once: some rows and columns of the last two axes.
struct Box {
  int rows = 0;
  int columns = 0;
  int swizzle_bytes = 0;
};

/// TMA. Each active lane issues a copy of its own.
class TensorCopies {
 public:
  explicit TensorCopies(const Launch& launch);

  void encode_map(Warp& warp, const ir::Op& op);
  void load(Warp& warp, const ir::Op& op, Mbarriers& barriers);
  void store(Warp& warp, const ir::Op& op);
  void commit(const Warp& warp);
  void wait(const Warp& warp, const ir::Op& op);
  void finish(const Warp& warp) const;

 private:
  /// A store is done with its source before it is done with its destination.
  struct Stores {
    CommitGroups reads;
    CommitGroups writes;
  };

  std::map<ir::Value, Box> boxes_;
  std::vector<std::vector<Stores>> stores_;  ///< By warp and lane.
};

}  // namespace warpkiln::sim::nvidia
