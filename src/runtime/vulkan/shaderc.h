#pragma once

#include <memory>

#include "runtime/compiler.h"
#include "target/vulkan.h"

namespace warpkiln::runtime::vulkan {

/// GLSL to SPIR-V, for kernels that were made for these abilities. Throws `DeviceError` if there is no shaderc.
std::unique_ptr<Compiler> find_shaderc(const target::VulkanAbilities& abilities);

/// Takes away the matrices that this machine's shaderc is too old to spell. Returns whether there were any.
bool keep_to_shaderc(target::VulkanAbilities& abilities);

}  // namespace warpkiln::runtime::vulkan
