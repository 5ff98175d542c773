#pragma once

#include <memory>

#include "runtime/device.h"
#include "runtime/vulkan/adapter.h"

namespace warpkiln::runtime::vulkan {

/// Throws `DeviceError`, saying why, if there are none.
int device_count();

/// What WARPKILN_VULKAN_MATRICES allows.
Matrices allowed_matrices();

/// Throws `DeviceError` if the device or shaderc is missing or unfit. Once its matrices have been measured, the device
/// is not opened before its first use.
std::unique_ptr<Device> make_device(const Api& api, int index, Matrices most);

}  // namespace warpkiln::runtime::vulkan
