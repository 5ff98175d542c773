#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ir/ir.h"
#include "sim/machine.h"

namespace warpkiln::sim::nvidia {

/// What four warps must do alike, and the pool from which they draw registers.
class Warpgroups {
 public:
  explicit Warpgroups(const Launch& launch);

  /// Checks that this warp's next warpgroup-wide op is the other three's too. It orders this warp's lanes, and nothing
  /// between the warps.
  void keep_in_step(Warp& warp, const ir::Op& op);
  Step set_registers(Warp& warp, const ir::Op& op);
  void finish() const;

 private:
  struct Issue {
    const ir::Op* op;
    std::vector<std::int64_t> descriptors;
  };
  struct Member {
    std::size_t issued = 0;
    int registers = 0;
    int barriers_at_last_change = -1;
  };

  std::vector<std::vector<Issue>> issues_;  ///< By warpgroup, as far as its foremost warp has come.
  std::vector<Member> members_;             ///< By warp.
  int free_registers_ = 0;                  ///< Counting one lane of each warp.
};

}  // namespace warpkiln::sim::nvidia
