#pragma once

#include <string>
#include <vector>

#include "cli/bench/cases.h"
#include "runtime/device.h"
#include "warpkiln/attention.h"

namespace warpkiln::bench {

/// Checks and times the gradients of q, k and v under every amendment of the sweeps' schedules, and prints a line for
/// each. Returns whether all were right.
bool report_backward(runtime::Device& device, const std::vector<Case>& cases, TensorLayout layout,
                     const std::vector<std::string>& amendments, int rounds);

}  // namespace warpkiln::bench
