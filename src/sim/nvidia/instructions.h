#pragma once

#include <memory>

#include "sim/machine.h"
#include "sim/nvidia/hardware.h"

namespace warpkiln::sim::nvidia {

/// The instructions of sm_80 to sm_90a, for one block.
std::unique_ptr<InstructionSet> make_instructions(ThreadBlock& block);

}  // namespace warpkiln::sim::nvidia
