#pragma once

#include "runtime/vulkan/adapter.h"

namespace warpkiln::runtime::vulkan {

/// Fills in the order of each matrix that kernels could use, and takes away all other matrices and those with an
/// irregular order. It runs a kernel for each, unless the disk cache has what this driver answered.
void measure_orders(const Api& api, Adapter& adapter);

}  // namespace warpkiln::runtime::vulkan
