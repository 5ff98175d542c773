// Each makes a new device, with an empty memory cache. `device_named` keeps one of each.
#pragma once

#include <memory>

#include "runtime/device.h"

namespace warpkiln::runtime {

std::unique_ptr<Device> make_cpu_device();
std::unique_ptr<Device> make_simulated_device(const target::Target& target);

/// Throws `DeviceError` if the driver, the GPU or NVRTC is missing. No context is made before the first use.
std::unique_ptr<Device> make_cuda_device(int index);
/// Throws `DeviceError` if the HIP runtime, the GPU or clang is missing.
std::unique_ptr<Device> make_hip_device(int index);

}  // namespace warpkiln::runtime
