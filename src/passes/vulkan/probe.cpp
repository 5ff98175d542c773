// The probe loads a matrix of sums whose elements are their own positions, and each lane writes out what it got.
//
// Then each lane hands the rows of its sums, and after that their columns, to an `a` as if that had the same order. If
// it has, a product with the identity gives them back.
#include "passes/vulkan/probe.h"

#include <algorithm>
#include <bit>

#include "passes/vulkan/fragments.h"

namespace warpkiln::passes::subgroups {

using namespace ir;

namespace {

/// 1 in each element of the product that is right.
Value passes_as_a(Lowering& lowering, const target::CooperativeShape& shape, Value positions) {
  const Type sums = lowering.type(positions);
  if (shape.columns != shape.contraction) return lowering.constant(sums, 0);
  const auto pair_of_identity = [&](Builder& at, Index first) {
    const auto element = [&](Index index) { return at.convert((index % (shape.columns + 1)).is(0), DType::f32); };
    return at.convert(at.value(Opcode::pick, vector_type(DType::f32, 2), {element(first), element(first + 1)},
                               {{"indices", Integers{0, 1}}}),
                      shape.input);
  };
  const Value table = make_table(lowering, shape.input, shape.columns * shape.columns, 2, pair_of_identity);
  const Value identity =
      lowering.value(Opcode::cooperative_load, {Kind::matrix, shape.input, {shape.columns, shape.columns}},
                     {table, lowering.integer(0)}, {{"use", "b"}, {"stride", shape.columns}, {"by_columns", 0}});
  const auto comes_back = [&](Opcode part) {
    const Value given =
        lowering.convert(lowering.apply(part, lowering.convert(positions, DType::i32), shape.columns), DType::f32);
    const Value a =
        lowering.value(Opcode::cooperative_convert, {Kind::matrix, shape.input, {shape.rows, shape.columns}},
                       {lowering.convert(given, shape.input)});
    const Value product = lowering.value(Opcode::cooperative_multiply, sums, {a, identity, lowering.constant(sums, 0)});
    return lowering.apply(Opcode::equal, {product, given});
  };
  return lowering.convert(lowering.apply(Opcode::bit_and, {comes_back(Opcode::divide), comes_back(Opcode::remainder)}),
                          DType::f32);
}

}  // namespace

int probe_results(const target::CooperativeShape& shape) { return 2 * shape.rows * shape.columns; }

Kernel probe_kernel(const target::Target& target, const target::CooperativeShape& shape) {
  Kernel empty;
  empty.body.arguments.push_back(empty.make_value({Kind::tensor, DType::f32, {probe_results(shape)}}));
  Kernel probe{.name = "probe", .level = Level::lane, .attributes = {{"warps", 1}}};
  Lowering lowering(empty, target, probe);
  with_team(lowering, 1);

  const int count = shape.rows * shape.columns;
  const int each = count / target.lanes;
  const Value table = make_table(lowering, DType::f32, count, 1,
                                 [](Builder& at, Index index) { return at.convert(index, DType::f32); });
  const Value positions = lowering.value(
      Opcode::cooperative_load, vector_type(DType::f32, each), {table, lowering.integer(0)},
      {{"use", "sums"}, {"shape", Integers{shape.rows, shape.columns}}, {"stride", shape.columns}, {"by_columns", 0}});
  const Value passed = passes_as_a(lowering, shape, positions);
  for (int element = 0; element < each; ++element) {
    const Index place = lowering.team.lane * each + element;
    lowering.effect(Opcode::write, {probe.body.arguments[0], place, lowering.element(positions, element)});
    lowering.effect(Opcode::write, {probe.body.arguments[0], place + count, lowering.element(passed, element)});
  }
  lowering.finish(1);
  return probe;
}

std::optional<target::MatrixOrder> order_from(std::span<const float> results) {
  const int count = length(results) / 2;
  target::MatrixOrder order;
  int covered = 0;
  for (int bit = 0; 1 << bit < count; ++bit) {
    order.steps.at(bit) = static_cast<int>(results[1 << bit]);
    if (std::has_single_bit(static_cast<unsigned>(order.steps.at(bit)))) covered |= order.steps.at(bit);
  }
  if (covered != count - 1) return std::nullopt;
  for (int place = 0; place < count; ++place) {
    int position = 0;
    for (int bit = 0; place >> bit != 0; ++bit) position += (place >> bit & 1) * order.steps.at(bit);
    if (results[place] != static_cast<float>(position)) return std::nullopt;
  }
  order.is_that_of_a = std::count(results.begin() + count, results.end(), 1.0F) == count;
  return order;
}

}  // namespace warpkiln::passes::subgroups
