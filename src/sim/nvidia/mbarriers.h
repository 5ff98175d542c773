#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "ir/ir.h"
#include "sim/machine.h"
#include "sim/memory.h"

namespace warpkiln::sim::nvidia {

/// One block's barriers in shared memory.
///
/// A wait names its phase by one bit, so it is right only if the barrier can be neither a phase earlier nor a phase
/// later than the waiter thinks. Both are checked by happens-before, and not by what this run happened to do.
class Mbarriers {
 public:
  void init(Warp& warp, const ir::Op& op);
  void arrive(Warp& warp, const ir::Op& op);
  Step wait(Warp& warp, const ir::Op& op);

  /// Counts a copy's bytes toward the running phase of the barrier that operands `operand` and `operand + 1` name, and
  /// makes the end of that phase the end of the copy.
  void deliver(Warp& warp, int lane, Event& copy, int operand, int bytes);
  /// Makes the end of the running phase of the op's barrier the end of a lane's `copies`.
  void hold(Warp& warp, int lane, const ir::Op& op, const std::vector<Event*>& copies);

  void finish() const;

 private:
  struct Visit {
    Moment moment;
    const ir::Op* op = nullptr;
  };
  struct Barrier {
    Address address = 0;
    Visit init;
    int signal = 0;
    int expected_arrivals = 0;
    int pending_arrivals = 0;
    std::int64_t pending_bytes = 0;
    Time phases = 0;  ///< That have ended.
    Clock gathered;
    Clock released;
    std::vector<Visit> waits;            ///< That have passed during the running phase.
    std::vector<Visit> holds;            ///< Likewise.
    const Event* unseen_copy = nullptr;  ///< The newest copy, until a wait has seen it end.
  };

  Barrier& find(Warp& warp, int lane, const ir::Op& op, int operand);
  static Time phases_seen(const Warp& warp, int lane, const Barrier& barrier);
  static void end_phase_if_complete(const Warp& warp, int lane, Barrier& barrier);

  std::map<Address, Barrier> barriers_;
  std::map<int, Lanes> passed_;  ///< By warp, the lanes that are through a wait which still holds others.
};

}  // namespace warpkiln::sim::nvidia
