// The layouts that AMD's matrix instructions ask for.
//
// Their sums lie the other way round from their operands: a lane holds a row of A, but a column of D. So each dot is
// done transposed, with `b` as the instruction's A and `a` as its B. A lane then holds 8 (on 64 lanes, 4) consecutive
// columns of one row, of the result and of `a` alike, and one dot feeds the next with no conversion. Both operands take
// the contraction in that order, whatever the instruction calls its elements.
#pragma once

#include "ir/type.h"
#include "target/target.h"

namespace warpkiln::target {

/// How `warps` of any GPU hold a tile in registers. The warps share out the rows.
layout::Layout register_layout(const Target& target, layout::Point extents, int warps);

/// A dot's `a` as the instruction takes it: `register_layout`, unless operands are replicated.
layout::Layout wave_a_layout(const Target& target, layout::Point extents, int warps);
/// 16 x 16 of a dot's `b`, seen as [N, K]. Its lanes take N in the order that leaves the sums in `register_layout`.
layout::Layout wave_b_fragment(const Target& target);

/// The layout of a ring's slot that the copy engine fills. With `read_down`, a dot's contraction runs down its columns.
layout::Layout slot_layout(const Target& target, const ir::Type& tile, bool read_down);

/// How `warps` share out a tile that they carry from a tensor to such a slot, 16 bytes of a row at a time.
layout::Layout carrier_layout(const Target& target, const ir::Type& tile, bool read_down, int warps);

}  // namespace warpkiln::target
