// The block-scaled formats in integer arithmetic, on vectors of Lane IR. Any target can run it, and no step meets a
// subnormal number unless the result is one.
#pragma once

#include "ir/builder.h"

namespace warpkiln::passes {

/// The f32 values of the e2m1 codes in the low four bits of each i32.
ir::Value decode_e2m1(ir::Builder& builder, ir::Value codes);

/// Two f32 whose product is a scale. The smallest scale is itself subnormal, and some GPUs would take it for 0.
struct ScaleFactors {
  ir::Value half_or_one;
  ir::Value power;
};

ScaleFactors decode_e8m0(ir::Builder& builder, ir::Value codes);

ir::Value bitcast(ir::Builder& builder, ir::Value vector, DType element);

}  // namespace warpkiln::passes
