#pragma once

#include <memory>

#include "runtime/compiler.h"
#include "target/vulkan.h"

namespace warpkiln::runtime::vulkan {

/// GLSL to SPIR-V. Throws `DeviceError` if there is no shaderc.
std::unique_ptr<Compiler> find_shaderc();

/// Takes away the matrices that this machine's shaderc is too old to spell. Where there is none, the one that filled
/// the disk cache decides. Returns whether there were any.
bool keep_to_shaderc(target::VulkanAbilities& abilities);

}  // namespace warpkiln::runtime::vulkan
