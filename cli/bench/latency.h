#pragma once

#include <string>

#include "cli/bench/cases.h"
#include "warpkiln/attention.h"

namespace warpkiln::bench {

/// Prints how long the caller waits for the first call with an empty cache, for the first call of another process that
/// finds the kernel on disk, and for a warm call. Starting the driver is not counted. Returns whether all went well.
///
/// Each process is a fork of this one, which therefore must not have started a GPU's driver.
bool report_latency(const std::string& device_name, const Case& shape, TensorLayout layout);

}  // namespace warpkiln::bench
