#pragma once

#include "layout/conversion.h"
#include "layout/layout.h"

namespace warpkiln::layout {

/// What it takes one warp to store or load all its registers.
struct AccessCost {
  int elements = 1;  ///< That a lane moves at once.
  int instructions = 0;
  int bank_conflicts = 0;  ///< Passes over shared memory beyond the fewest that those instructions could take.
};

AccessCost access_cost(const Layout& held, const Layout& shared, int element_bits);

/// Instructions of one warp, on 32-bit words.
struct Cost {
  int permutes = 0;
  int selects = 0;
  int shuffles = 0;
  AccessCost stores, loads;
};

Cost cost_of(const Plan& plan, const Layout& from, const Layout& to, int element_bits);

}  // namespace warpkiln::layout
