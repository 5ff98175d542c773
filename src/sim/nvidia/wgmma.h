#pragma once

#include <vector>

#include "ir/ir.h"
#include "sim/machine.h"

namespace warpkiln::sim::nvidia {

/// One warp's wgmmas, and which of its values they hold.
///
/// A value is a name and not a register, and the assembler may move its uses anywhere that their operands allow. So a
/// fence or a wait counts only for the values that pass through it.
class Wgmmas {
 public:
  explicit Wgmmas(const Launch& launch) : marks_(launch.kernel->types.size()) {}

  void run(Warp& warp, const ir::Op& op);
  /// Checks that an op of another kind leaves alone what is in flight.
  void observe(const Warp& warp, const ir::Op& op);
  void renamed(ir::Value from, ir::Value to) { marks_[to.id] = marks_[from.id]; }
  void finish() const;

 private:
  struct Mark {
    const ir::Op* writer = nullptr;  ///< The wgmma that gives the value, until a wait hands it over.
    int group = 0;                   ///< That wgmma's.
    int fence = 0;                   ///< Not 0 if it has come through a fence. Its parts and later names have the same.
  };
  /// A wgmma in flight whose `a` is in registers.
  struct Reader {
    const ir::Op* op;
    int group;
    int fence;
  };

  void fence(Warp& warp, const ir::Op& op);
  void claim_registers(const Warp& warp, const ir::Op& op);
  void issue(Warp& warp, const ir::Op& op);
  void wait(Warp& warp, const ir::Op& op);

  std::vector<Mark> marks_;  ///< By value.
  std::vector<Reader> readers_;
  CommitGroups groups_;
  int fences_ = 0;
  bool fenced_since_wait_ = false;
};

}  // namespace warpkiln::sim::nvidia
