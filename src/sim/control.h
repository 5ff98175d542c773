#pragma once

#include "sim/machine.h"

namespace warpkiln::sim {

/// Runs the warp's next op. Where lanes part, one side runs to the end of its region before the other starts.
Step step(Warp& warp);

}  // namespace warpkiln::sim
