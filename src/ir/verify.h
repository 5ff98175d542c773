#pragma once

#include <optional>
#include <string>

#include "ir/ir.h"

namespace warpkiln::ir {

/// The first rule that the kernel breaks at its level, with the offending op shown in its place; nothing if it is
/// sound. The caller knows whose fault that is.
std::optional<std::string> verify(const Kernel& kernel);

}  // namespace warpkiln::ir
