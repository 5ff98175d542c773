#include "passes/decode.h"

#include <limits>

namespace warpkiln::passes {

using ir::Opcode;
using ir::Value;

// Codes 2 to 7 are the low bits of an f32's exponent and the top of its fraction. 0 and 1 stand for 0 and 0.5.
Value decode_e2m1(ir::Builder& builder, Value codes) {
  constexpr int half_bits = 0x3F000000;
  const Value size = builder.apply(Opcode::bit_and, codes, 7);
  const Value normal = builder.apply(Opcode::add, builder.apply(Opcode::shift_left, size, 22), half_bits);
  const Value small = builder.apply(Opcode::multiply, size, half_bits);
  const Value magnitude = builder.apply(Opcode::select, {builder.apply(Opcode::less, size, 2), small, normal});
  const Value sign = builder.apply(Opcode::shift_left, builder.apply(Opcode::bit_and, codes, 8), 28);
  return bitcast(builder, builder.apply(Opcode::bit_or, {magnitude, sign}), DType::f32);
}

ScaleFactors decode_e8m0(ir::Builder& builder, Value codes) {
  const ir::Type floats = builder.type(codes).with(DType::f32);
  const auto where = [&](int code, double number, Value otherwise) {
    return builder.apply(Opcode::select,
                         {builder.apply(Opcode::equal, codes, code), builder.constant(floats, number), otherwise});
  };
  const Value bits = builder.apply(Opcode::shift_left, builder.apply(Opcode::maximum, codes, 1), 23);
  return {where(0, 0.5, builder.constant(floats, 1)),
          where(255, std::numeric_limits<double>::quiet_NaN(), bitcast(builder, bits, DType::f32))};
}

Value bitcast(ir::Builder& builder, Value vector, DType element) {
  const ir::Type& from = builder.type(vector);
  const int count = from.count() * numeric::bits(from.element) / numeric::bits(element);
  return builder.value(Opcode::bitcast, ir::vector_type(element, count), {vector});
}

}  // namespace warpkiln::passes
