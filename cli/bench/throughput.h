#pragma once

#include <string>
#include <vector>

#include "cli/bench/cases.h"
#include "cli/bench/workload.h"

namespace warpkiln::bench {

/// Compiles every case under every amendment of its schedule, checks each result, races those that are right, and
/// prints a line for each case. Returns whether all were right.
bool report_throughput(Workload& workload, const std::vector<Case>& cases, const std::vector<std::string>& amendments,
                       int rounds);

}  // namespace warpkiln::bench
