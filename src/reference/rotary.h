#pragma once

#include <cstdint>
#include <optional>

#include "warpkiln/cache.h"

namespace warpkiln::reference {

/// Copies one row to another, both of one axis, and rotates it in fp64 if there are tables.
void place_row(const Tensor& from, const Tensor& to, const std::optional<Rotary>& rotary, std::int64_t position);

}  // namespace warpkiln::reference
