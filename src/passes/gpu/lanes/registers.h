// Ops that move a tile's elements among registers and lanes.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// Which of a thread's registers holds each element, relative to the element in register 0.
std::map<layout::Point, int> registers_by_element(const layout::Layout& layout);

/// Whether any element of a vector of booleans is true in any lane.
ir::Value any_in_warp(Lowering& lowering, ir::Value vector);

ir::Value change_layout(Lowering& lowering, ir::Value vector, const layout::Layout& from, const layout::Layout& to);

ir::Value lower_broadcast(Lowering& lowering, const ir::Op& op);
ir::Value lower_reduce(Lowering& lowering, const ir::Op& op);
ir::Value lower_convert_layout(Lowering& lowering, const ir::Op& op);
ir::Value lower_iota(Lowering& lowering, const ir::Op& op);

/// A comparison with an iota, or a broadcast of one, in a form that needs no register for each coordinate. Nothing if
/// the op is not such.
std::optional<ir::Value> compare_with_iota(Lowering& lowering, const ir::Op& op,
                                           const std::vector<const ir::Op*>& definitions);

}  // namespace warpkiln::passes::lanes
