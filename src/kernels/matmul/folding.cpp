#include "kernels/matmul/folding.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

constexpr int widest_spread = ir::greatest_folded_scale - ir::least_folded_scale;
/// Above it, 6 times the scale is too large for f32.
constexpr int greatest_finite_scale = 252;

}  // namespace

Value reference_of(const Value& scales) { return maximum(row_maxima(scales), widest_spread); }

Value is_too_wide(const Value& reference, const Value& relative) {
  return (reference > greatest_finite_scale) | (relative < ir::least_folded_scale);
}

Value relative_to(const Value& reference, const Value& scales) {
  return scales + (ir::greatest_folded_scale - reference);
}

Value unit_of(const Value& reference) { return exp2(convert(reference - ir::greatest_folded_scale, DType::f32)); }

}  // namespace warpkiln::kernels
