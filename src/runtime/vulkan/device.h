#pragma once

#include <memory>
#include <string>

#include "runtime/device.h"
#include "runtime/vulkan/adapter.h"

namespace warpkiln::runtime::vulkan {

/// Throws `DeviceError`, saying why, if there are none.
int device_count();

/// What WARPKILN_VULKAN_MATRICES allows.
Matrices allowed_matrices();

/// What a list of devices needs to know.
struct Glance {
  std::string description, caveat;
  bool is_software = false;
};

// Both throw `DeviceError` if the device or shaderc is missing or unfit.

/// It does not open the device, so a fault in the driver's kernels cannot harm a caller who never asks for Vulkan.
Glance glance_at(const Api& api, int index, Matrices most);
/// It runs kernels to measure the device's matrices, unless the disk cache has their answers.
std::unique_ptr<Device> make_device(const Api& api, int index, Matrices most);

}  // namespace warpkiln::runtime::vulkan
