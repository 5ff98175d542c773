#pragma once

#include <cstdint>
#include <span>

#include "ir/argument.h"
#include "ir/ir.h"
#include "warpkiln/error.h"

namespace warpkiln::sim {

/// The simulated kernel broke one of the hardware's rules. The message names the rule, the op and the lane.
class Fault : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

struct Statistics {
  std::int64_t bank_conflicts = 0;  ///< Passes over shared memory beyond the fewest that the accesses could take.
};

/// Runs a GPU's Lane IR on host memory: on the AMD chip that the kernel's `chip` names, else on NVIDIA's. `seed`
/// chooses how warps and blocks interleave.
Statistics simulate(const ir::Kernel& kernel, int blocks, std::span<const ir::Argument> arguments,
                    std::uint64_t seed = 0);

}  // namespace warpkiln::sim
