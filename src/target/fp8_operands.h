// What a matrix unit asks of fp8 operands.
//
// A dot is right under any order of its contraction that both operands share. The instruction wants 4 neighbouring
// positions in each lane, and an accumulator has columns 0, 1, 8 and 9 there. So either lanes exchange columns, or the
// other operand puts those four side by side, and then nothing moves.
#pragma once

#include <array>

#include "ir/type.h"
#include "target/target.h"

namespace warpkiln::target {

/// The contraction of one instruction.
inline constexpr int fp8_contraction = 32;

/// Whether the target's matrix unit multiplies these two tiles as fp8.
bool multiplies_fp8(const Target& target, const ir::Type& a, const ir::Type& b, int warps);

/// An order within each 16 of the contraction: what each bit of a position adds to the element that is there.
using ContractionOrder = std::array<int, 4>;
inline constexpr ContractionOrder natural_order{1, 2, 4, 8};

/// The order under which a tile that is `held` so is a first operand with no exchange between lanes. If there is none,
/// the natural one.
ContractionOrder order_held(const layout::Layout& held);

/// How `warps` hold the first operand. Each 16 registers are one instruction's.
layout::Layout fp8_operand_layout(layout::Point extents, int warps, const ContractionOrder& order = natural_order);

/// A second operand [K, N] in shared memory. The contraction must run along the panels.
layout::Layout fp8_shared_layout(const ir::Type& b, const ContractionOrder& order);

}  // namespace warpkiln::target
