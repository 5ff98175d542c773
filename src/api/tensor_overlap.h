// Whether views share memory. Where a view is too contrived to tell quickly, they are taken to.
#pragma once

#include "api/tensor_checks.h"

namespace warpkiln::api {

/// Whether two of its elements share a byte.
bool overlaps_itself(const Operand& operand);

/// Views that only interleave, such as two slices of one packed buffer, do not.
bool overlap(const Operand& a, const Operand& b);

}  // namespace warpkiln::api
