#pragma once

#include <string>

#include "target/target.h"

namespace warpkiln::emit {

/// The types and functions that emitted HIP uses. It opens the namespace `kernel`.
std::string hip_prelude(const target::Target& target);

}  // namespace warpkiln::emit
