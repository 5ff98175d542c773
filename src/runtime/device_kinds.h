// Each makes a new device, with an empty memory cache. `device_named` keeps one of each.
#pragma once

#include <memory>
#include <string_view>

#include "runtime/device.h"
#include "runtime/program.h"

namespace warpkiln::runtime {

std::unique_ptr<Device> make_cpu_device();
std::unique_ptr<Device> make_simulated_device(const target::Target& target);

/// These throw `DeviceError` if the driver or the GPU is missing, or both the compiler and any cached kernel. No
/// context is made before the first use.
std::unique_ptr<Device> make_cuda_device(int index);
std::unique_ptr<Device> make_hip_device(int index);

/// What those take their programs from, on a GPU of this compute capability or architecture. No driver is needed.
ProgramSource cuda_programs(int major, int minor);
ProgramSource hip_programs(std::string_view architecture);

}  // namespace warpkiln::runtime
