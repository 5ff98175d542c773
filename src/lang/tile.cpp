#include "lang/tile.h"

#include <array>

#include "ir/text.h"
#include "lang/recording.h"
#include "support/error.h"

namespace warpkiln::lang {
namespace {

using ir::Opcode;

Value numbers(int rows, int columns, int axis) {
  return Value(builder().value(Opcode::iota, ir::tile_type(DType::i32, rows, columns), {}, {{"axis", axis}}));
}

ir::Type product_type(const Value& a, const Value& b, DType dtype) {
  if (!a.type().is_tile() || !b.type().is_tile() || a.columns() != b.rows()) {
    fail<ArgumentError>("dot needs tiles [M,K] and [K,N], but got {} and {}", ir::print(a.type()), ir::print(b.type()));
  }
  return ir::tile_type(dtype, a.rows(), b.columns());
}

}  // namespace

Value full(int rows, int columns, double number, DType dtype) {
  return Value(builder().constant(ir::tile_type(dtype, rows, columns), number));
}

Value row_numbers(int rows) { return numbers(rows, 1, 0); }
Value column_numbers(int columns) { return numbers(1, columns, 1); }

Value transpose(const Value& tile) {
  return Value(
      builder().value(Opcode::transpose, ir::tile_type(tile.dtype(), tile.columns(), tile.rows()), {tile.ir()}));
}

Value dot(const Value& a, const Value& b, DType dtype) {
  return Value(builder().value(Opcode::dot, product_type(a, b, dtype), {a.ir(), b.ir()}));
}

Value dot(const Value& a, const Value& b, const Value& accumulator) {
  const ir::Type type = product_type(a, b, accumulator.dtype());
  return Value(builder().value(Opcode::dot, type, {a.ir(), b.ir(), accumulator.ir()}));
}

Value scaled_dot(const Scaled& a, const Scaled& b, const Value& accumulator) {
  ir::Values operands{a.codes.ir(), b.codes.ir()};
  for (const Value* optional : {&a.scales, &b.scales, &accumulator}) {
    if (optional->defined()) operands.push_back(optional->ir());
  }
  ir::Attributes attributes{{"a_scaled", a.scales.defined() ? 1 : 0}, {"b_scaled", b.scales.defined() ? 1 : 0}};
  if ((a.folded || !a.scales.defined()) && (b.folded || !b.scales.defined())) attributes.set("folded", 1);
  const ir::Type type = ir::tile_type(DType::f32, a.codes.rows(), b.codes.rows());
  return Value(builder().value(Opcode::scaled_dot, type, operands, attributes));
}

Value in_registers(const Value& tile) { return Value(builder().value(Opcode::in_registers, tile.type(), {tile.ir()})); }

Value reduce(const Value& tile, Combine combine, int axis, int extent) {
  require(tile.type().is_tile() && (axis == 0 || axis == 1), "reduce needs a tile and an axis of 0 or 1");
  ir::Type type = tile.type();
  require(extent > 0 && type.shape[axis] % extent == 0,
          "reduce cannot shrink an extent of {} to {}, which is no divisor", type.shape[axis], extent);
  if (type.shape[axis] == extent) return tile;
  type.shape[axis] = extent;
  constexpr std::array names{"add", "minimum", "maximum"};
  return Value(builder().value(Opcode::reduce, type, {tile.ir()}, {{"combine", names.at(static_cast<int>(combine))}}));
}

}  // namespace warpkiln::lang
