#pragma once

#include "ir/ir.h"
#include "sim/machine.h"

namespace warpkiln::sim::amd {

/// One wave's use of the tensor data mover. Its copies finish in order, and only its own wait proves that one has.
class Mover {
 public:
  void load(Warp& warp, const ir::Op& op);
  void wait(const Warp& warp, const ir::Op& op);
  void finish() const;

 private:
  CommitGroups copies_;  ///< One to a group.
};

}  // namespace warpkiln::sim::amd
