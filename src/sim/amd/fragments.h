// WMMA, MFMA and the transposed load, as functions of a wave's registers alone. Each value is element 0 of every lane,
// then element 1, and so on.
#pragma once

#include <span>

#include "sim/amd/chips.h"
#include "sim/elementwise.h"

namespace warpkiln::sim::amd {

/// d = a x b + c. `type` is that of `a` and `b`: f16 or bf16. `d` may be `c`. Throws `Violation` if they do not suit
/// the chip.
void multiply_fragments(const Chip& chip, DType type, std::span<const Element> a, std::span<const Element> b,
                        std::span<const Element> c, std::span<Element> d);

/// What ds_load_tr16_b128 does with the 8 elements that each lane has read.
void transpose_fragment(std::span<Element> fragment);

}  // namespace warpkiln::sim::amd
