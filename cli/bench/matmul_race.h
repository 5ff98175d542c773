#pragma once

#include <string>
#include <vector>

#include "cli/bench/matmul_cases.h"
#include "runtime/device.h"

namespace warpkiln::bench {

/// Compiles every case under every amendment of its schedule, checks each result, races those that are right, and
/// prints a line for each. Returns whether all were right.
bool report_matmuls(runtime::Device& device, const std::vector<MatmulCase>& cases,
                    const std::vector<std::string>& amendments, int rounds);

}  // namespace warpkiln::bench
