#include "passes/gather.h"

#include <numeric>

#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

Value gather_one(Builder& builder, Value tensor, std::span<const Value> indices) {
  Value inside = builder.integer(1, DType::boolean);
  Value offset = builder.integer(0, DType::i64);
  for (int axis = 0; axis < length(indices); ++axis) {
    const Value index = indices[axis];
    const Value size = builder.value(Opcode::size, scalar_type(DType::i32), {tensor}, {{"axis", axis}});
    const Value stride = builder.value(Opcode::stride, scalar_type(DType::i64), {tensor}, {{"axis", axis}});
    inside = builder.apply(Opcode::bit_and, {inside, builder.apply(Opcode::less_equal, {builder.integer(0), index})});
    inside = builder.apply(Opcode::bit_and, {inside, builder.apply(Opcode::less, {index, size})});
    offset = builder.apply(Opcode::add,
                           {offset, builder.apply(Opcode::multiply, {builder.convert(index, DType::i64), stride})});
  }
  const Type element = scalar_type(builder.type(tensor).element);
  const auto read = [&] { return Values{builder.value(Opcode::read, element, {tensor, offset})}; };
  return builder.if_else(inside, read, [&] { return Values{builder.constant(element, 0)}; })[0];
}

}  // namespace

Value gather_by_lane(Builder& builder, Value tensor, std::span<const Value> indices) {
  const Type index_type = builder.type(indices[0]);
  if (index_type.is_scalar()) return gather_one(builder, tensor, indices);

  Integers places(index_type.count());
  std::iota(places.begin(), places.end(), 0);
  Values elements;
  for (const std::int64_t place : places) {
    Values own;
    for (const Value vector : indices) {
      own.push_back(builder.value(Opcode::pick, scalar_type(DType::i32), {vector}, {{"indices", Integers{place}}}));
    }
    elements.push_back(gather_one(builder, tensor, own));
  }
  return builder.value(Opcode::pick, index_type.with(builder.type(tensor).element), elements, {{"indices", places}});
}

}  // namespace warpkiln::passes
