#pragma once

#include <functional>
#include <memory>
#include <string>

#include "runtime/device.h"

namespace warpkiln::test {

using SourceEdit = std::function<std::string(std::string source)>;

/// A device that runs the emitted HIP source, compiled for the host. The simulator runs IR, and so cannot see a slip in
/// the dialect; this can. It has as many cores as a simulated device, so the two get the same schedules.
std::unique_ptr<runtime::Device> make_hip_on_host(const target::Target& target, SourceEdit edit = {});

}  // namespace warpkiln::test
