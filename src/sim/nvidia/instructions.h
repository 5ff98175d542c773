#pragma once

#include "sim/machine.h"

namespace warpkiln::sim::nvidia {

/// sm_80 to sm_90a.
Architecture architecture();

}  // namespace warpkiln::sim::nvidia
