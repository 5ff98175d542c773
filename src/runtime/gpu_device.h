#pragma once

#include <memory>
#include <string>

#include "runtime/gpu_driver.h"
#include "runtime/program.h"

namespace warpkiln::runtime::gpu {

/// `name` is the binary's entry point.
using Loader = std::unique_ptr<const Executable> (*)(const Gpu& gpu, const Program& program, const std::string& name);

/// A CUDA or HIP device, which the driver knows as `handle`. No context is made before the first use.
std::unique_ptr<Device> make_device(Device::Properties properties, const Driver& driver, int handle,
                                    ProgramSource programs, Loader loader);

}  // namespace warpkiln::runtime::gpu
