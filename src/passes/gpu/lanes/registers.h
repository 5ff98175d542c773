// Ops that move a tile's elements among registers and lanes.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// Which of a thread's registers holds each element, relative to the element in register 0.
std::map<layout::Point, int> registers_by_element(const layout::Layout& layout);

/// Combines the elements of each list of positions, all equally long, into one element of the result.
ir::Value combine_registers(Lowering& lowering, ir::Opcode combine, ir::Value vector,
                            const std::vector<std::vector<int>>& lists);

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
