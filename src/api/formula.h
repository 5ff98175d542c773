// What the rest of the library needs of a user's traced function.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "kernels/formula/formula.h"
#include "warpkiln/formula.h"

namespace warpkiln::api {

/// Null if there is no function.
const kernels::Formula* formula_of(const TracedFunction& function);

/// The arrays that the function looks into, in the order in which the formula declares them. Each has at least one
/// axis, sizes below 2^31, and a type that kernels read. Any strides will do, but the address must be a multiple of the
/// element's size.
std::span<const Tensor> arrays_of(const TracedFunction& function);

/// Of (score, batch, head, query, key). A mask ignores the score, and gives 1 or 0. Threads may share it.
using HostFunction = std::function<double(double, std::int64_t, std::int64_t, std::int64_t, std::int64_t)>;

/// The function in fp64, for the reference, or an empty one. The arrays must be on the host.
HostFunction on_host(const TracedFunction& function);

}  // namespace warpkiln::api
