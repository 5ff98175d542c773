#pragma once

#include <map>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// What a dot adds its products to: its third operand, or zeros.
ir::Value initial_sums(Lowering& lowering, const ir::Op& op);

/// A dot that is done when the op ends: on the warp's matrix unit, or by plain multiply-adds.
ir::Value lower_dot(Lowering& lowering, const ir::Op& op);

/// Dots that run in the background on the warpgroup's matrix unit.
class StartedDots {
 public:
  explicit StartedDots(Lowering& lowering) : lowering_(lowering) {}
  void start(const ir::Op& op);
  void await(const ir::Op& op);

 private:
  struct InFlight {
    ir::Values pieces;    ///< Of the accumulator: an instruction covers 64 rows and at most 256 columns.
    ir::Values operands;  ///< Registers that are being read.
    int parts = 1;        ///< Sums that take the contraction by turns. Each has all its pieces.
  };

  Lowering& lowering_;
  std::map<ir::Value, InFlight> in_flight_;
};

}  // namespace warpkiln::passes::lanes
