#include <array>

#include "ir/text.h"
#include "lang/recording.h"
#include "numeric/element.h"
#include "support/error.h"

namespace warpkiln::lang {
namespace {

using ir::Opcode;

Value numbers(int rows, int columns, int axis, const Site& site) {
  const Call call(site);
  return from_ir(builder().value(Opcode::iota, ir::tile_type(DType::i32, rows, columns), {}, {{"axis", axis}}));
}

bool can_hold(DType dtype, double number) {
  // The largest i64 comes back as 2^63, which it is not.
  return numeric::is_float(dtype) || (numeric::round_to(number, dtype) == number && number < 0x1p63);
}

ir::Type product_type(const Value& a, const Value& b, DType dtype) {
  if (!a.is_tile() || !b.is_tile() || a.columns() != b.rows()) {
    fail<ArgumentError>("dot needs tiles [M,K] and [K,N], but got {} and {}", ir::print(type_of(a)),
                        ir::print(type_of(b)));
  }
  return ir::tile_type(dtype, a.rows(), b.columns());
}

}  // namespace

Value full(int rows, int columns, double number, DType dtype, Site site) {
  const Call call(site);
  require(can_hold(dtype, number), "a tile of {} cannot hold {}", numeric::name(dtype), number);
  return from_ir(builder().constant(ir::tile_type(dtype, rows, columns), number));
}

Value row_numbers(int rows, Site site) { return numbers(rows, 1, 0, site); }
Value column_numbers(int columns, Site site) { return numbers(1, columns, 1, site); }

Value transpose(const Value& tile, Site site) {
  const Call call(site);
  return from_ir(
      builder().value(Opcode::transpose, ir::tile_type(tile.dtype(), tile.columns(), tile.rows()), {in_ir(tile)}));
}

Value dot(const Value& a, const Value& b, DType dtype, Site site) {
  const Call call(site);
  return from_ir(builder().value(Opcode::dot, product_type(a, b, dtype), {in_ir(a), in_ir(b)}));
}

Value dot(const Value& a, const Value& b, const Value& accumulator, Site site) {
  const Call call(site);
  require(accumulator.is_tile(), "a dot's accumulator must be a tile, but is a scalar; leave it out to start from 0");
  const ir::Type type = product_type(a, b, accumulator.dtype());
  return from_ir(builder().value(Opcode::dot, type, {in_ir(a), in_ir(b), in_ir(accumulator)}));
}

Value scaled_dot(const Scaled& a, const Scaled& b, const Value& accumulator, Site site) {
  const Call call(site);
  ir::Values operands{in_ir(a.codes), in_ir(b.codes)};
  for (const Value* optional : {&a.scales, &b.scales, &accumulator}) {
    if (optional->defined()) operands.push_back(in_ir(*optional));
  }
  ir::Attributes attributes{{"a_scaled", a.scales.defined() ? 1 : 0}, {"b_scaled", b.scales.defined() ? 1 : 0}};
  if ((a.folded || !a.scales.defined()) && (b.folded || !b.scales.defined())) attributes.set("folded", 1);
  const ir::Type type = ir::tile_type(DType::f32, a.codes.rows(), b.codes.rows());
  return from_ir(builder().value(Opcode::scaled_dot, type, operands, attributes));
}

Value in_registers(const Value& tile, Site site) {
  const Call call(site);
  return from_ir(builder().value(Opcode::in_registers, type_of(tile), {in_ir(tile)}));
}

Value reduce(const Value& tile, Combine combine, int axis, int extent, Site site) {
  const Call call(site);
  require(tile.is_tile() && (axis == 0 || axis == 1), "reduce needs a tile and an axis of 0 or 1");
  if (tile.dtype() == DType::boolean) {
    // Lanes exchange whole words.
    const Value counts = reduce(convert(tile, DType::i32), combine, axis, extent);
    return combine == Combine::add ? counts : counts != 0;
  }
  ir::Type type = type_of(tile);
  require(extent > 0 && type.shape[axis] % extent == 0,
          "reduce cannot shrink an extent of {} to {}, which is no divisor", type.shape[axis], extent);
  if (type.shape[axis] == extent) return tile;
  type.shape[axis] = extent;
  constexpr std::array names{"add", "minimum", "maximum"};
  return from_ir(
      builder().value(Opcode::reduce, type, {in_ir(tile)}, {{"combine", names.at(static_cast<int>(combine))}}));
}

}  // namespace warpkiln::lang
