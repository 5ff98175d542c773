// Matrices spread over a warp's registers: ldmatrix, stmatrix, mma.sync, and the arithmetic of wgmma.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ir/ir.h"
#include "sim/machine.h"

namespace warpkiln::sim::nvidia {

/// A warp multiplies 16 rows by a contraction of 32 bytes.
inline constexpr int matrix_side = 16;
inline constexpr int contraction_bytes = 32;

/// A, by row and k.
using LeftMatrix = std::array<std::array<float, contraction_bytes>, matrix_side>;
/// Eight columns of B, by k and column.
using RightMatrix = std::array<std::array<float, 8>, contraction_bytes>;

/// `type` is f16, bf16, e4m3 or e5m2.
float widen(Element element, DType type);

LeftMatrix gather_left(Registers& registers, ir::Value fragment);

/// Gives `result` the fragments of a x b + accumulator. There may be no accumulator.
void multiply(Registers& registers, const LeftMatrix& a, std::span<const RightMatrix> b, ir::Value accumulator,
              ir::Value result);
/// The same for fp8, whose sums are shorter than f32. Measurements of Hopper find that the 32 products and the
/// accumulator are aligned to the largest of them and cut to 13 bits below its leading one, and the sum likewise.
void multiply_with_short_sums(Registers& registers, const LeftMatrix& a, std::span<const RightMatrix> b,
                              ir::Value accumulator, ir::Value result);

void run_load_matrix(Warp& warp, const ir::Op& op);
void run_store_matrix(Warp& warp, const ir::Op& op);
void run_mma(Warp& warp, const ir::Op& op);

}  // namespace warpkiln::sim::nvidia
