#pragma once

#include <string>

#include "ir/ir.h"
#include "target/vulkan.h"

namespace warpkiln::emit {

/// The extensions that the kernel uses, the modes that the device offers, and the types and functions that `GpuPrinter`
/// counts on.
std::string glsl_prelude(const ir::Kernel& kernel, const target::VulkanAbilities& abilities);

}  // namespace warpkiln::emit
