#pragma once

#include <string>

#include "ir/ir.h"
#include "target/target.h"

namespace warpkiln::emit {

std::string cpp_source(const ir::Kernel& kernel, const target::Target& target);
std::string hip_source(const ir::Kernel& kernel, const target::Target& target);
std::string glsl_source(const ir::Kernel& kernel, const target::Target& target);
std::string cuda_source(const ir::Kernel& kernel, const target::Target& target);

}  // namespace warpkiln::emit
