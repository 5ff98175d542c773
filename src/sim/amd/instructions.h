#pragma once

#include <string_view>

#include "sim/machine.h"

namespace warpkiln::sim::amd {

/// "gfx1100", "gfx1201", "gfx942" or "gfx1250".
Architecture architecture(std::string_view chip_name);

}  // namespace warpkiln::sim::amd
