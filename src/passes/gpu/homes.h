#pragma once

#include <numeric>
#include <vector>

#include "ir/ir.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes {

/// Values that loops and branches carry into one another, and that therefore live in the same registers.
class Homes {
 public:
  explicit Homes(const ir::Kernel& kernel) : parent_(kernel.types.size()) {
    std::iota(parent_.begin(), parent_.end(), 0);
    walk(kernel.body, [&](const ir::Op& op) {
      if (is_loop(op)) join_results(op.operands, op);
      if (is_loop(op)) join_results(op.regions[0].arguments, op);
      for (const ir::Block& region : op.regions) {
        if (is_control(op)) join_results(region.ops.back().operands, op);
      }
    });
  }

  /// One value of those that share a home, the same for all. A value made since has its own.
  [[nodiscard]] ir::Value of(ir::Value value) const {
    while (value.id < length(parent_) && parent_[value.id] != value.id) value.id = parent_[value.id];
    return value;
  }

  [[nodiscard]] bool same(ir::Value first, ir::Value second) const { return of(first) == of(second); }

 private:
  void join_results(const ir::Values& values, const ir::Op& op) {
    for (int index = 0; index < length(op.results); ++index)
      parent_[of(of_result(values, op, index)).id] = of(op.results[index]).id;
  }

  std::vector<int> parent_;
};

}  // namespace warpkiln::passes
