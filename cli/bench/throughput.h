#pragma once

#include <string>
#include <vector>

#include "cli/bench/cases.h"
#include "cli/bench/workload.h"

namespace warpkiln::bench {

struct Outcome {
  std::string amendment;
  std::string failure;  ///< Empty if the result was right.
  bool fits = true;     ///< Whether the target can run the schedule at all.
  double seconds = 0;
};

/// Compiles the case under every amendment of its schedule, checks each result, and races those that are right.
std::vector<Outcome> race_schedules(Workload& workload, const Case& shape, const std::vector<std::string>& amendments,
                                    int rounds);

/// Compiles every case under every amendment of its schedule, checks each result, races those that are right, and
/// prints a line for each case. Returns whether all were right.
bool report_throughput(Workload& workload, const std::vector<Case>& cases, const std::vector<std::string>& amendments,
                       int rounds);

}  // namespace warpkiln::bench
