// The kernel that finds out in which order a device holds its cooperative matrices.
#pragma once

#include <optional>
#include <span>

#include "ir/ir.h"
#include "target/vulkan.h"

namespace warpkiln::passes::subgroups {

/// Lane IR for one block. Its one argument is a tensor of `probe_results` f32.
ir::Kernel probe_kernel(const target::Target& target, const target::CooperativeShape& shape);
int probe_results(const target::CooperativeShape& shape);

/// Nothing if the order is not one that `MatrixOrder` can describe.
std::optional<target::MatrixOrder> order_from(std::span<const float> results);

}  // namespace warpkiln::passes::subgroups
