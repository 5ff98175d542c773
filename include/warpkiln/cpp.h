// All of the C++ interface.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "warpkiln/attention.h"           // IWYU pragma: export
#include "warpkiln/attention_backward.h"  // IWYU pragma: export
#include "warpkiln/cache.h"               // IWYU pragma: export
#include "warpkiln/device_tensor.h"       // IWYU pragma: export
#include "warpkiln/dtype.h"               // IWYU pragma: export
#include "warpkiln/error.h"               // IWYU pragma: export
#include "warpkiln/kernel.h"              // IWYU pragma: export
#include "warpkiln/matmul.h"              // IWYU pragma: export
#include "warpkiln/tensor.h"              // IWYU pragma: export
#include "warpkiln/warm_up.h"             // IWYU pragma: export

namespace warpkiln {

/// The names that the `device` option takes on this machine.
std::vector<std::string> devices();

struct Stats {
  std::int64_t compiles = 0;  ///< Kernels that this process has compiled.
};

Stats stats();

}  // namespace warpkiln
