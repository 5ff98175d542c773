#include "passes/gpu/lanes/registers.h"

#include <algorithm>
#include <numeric>
#include <variant>

#include "layout/conversion.h"
#include "passes/gpu/lanes/shared_memory.h"
#include "support/integers.h"

namespace warpkiln::passes::lanes {
namespace {

using namespace ir;
using layout::Layout;
using layout::Point;

Point modulo(Point point, Point extents) { return {point[0] % extents[0], point[1] % extents[1]}; }

/// Runs a `shuffle` or an `exchange` on each 32-bit word of the first operand.
Value move_words(Lowering& lowering, Opcode code, Values operands, Attributes attributes = {}) {
  const Type& type = lowering.type(operands[0]);
  const Type words = vector_type(DType::i32, type.count() * numeric::bits(type.element) / 32);
  operands[0] = lowering.value(Opcode::bitcast, words, {operands[0]});
  return lowering.value(Opcode::bitcast, type, {lowering.value(code, words, operands, std::move(attributes))});
}

Value shuffle(Lowering& lowering, Value vector, Value lane) {
  return move_words(lowering, Opcode::shuffle, {vector, lane});
}

/// From the lane whose number is the thread's own xor `distance`.
Value exchange_words(Lowering& lowering, Value vector, int distance) {
  if (!lowering.target.exchanges_lanes) return shuffle(lowering, vector, lowering.team.lane ^ distance);
  return move_words(lowering, Opcode::exchange, {vector}, {{"distance", distance}});
}

Value take_step(Lowering& lowering, Value vector, const layout::Rename& step) {
  return lowering.pick({vector}, step.from);
}

Value take_step(Lowering& lowering, Value vector, const layout::RenameInSomeLanes& step) {
  std::vector<int> parity;
  for (int bit = 0; step.lane_mask >> bit != 0; ++bit) parity.push_back(step.lane_mask >> bit & 1);
  const Value renames = lowering.team.lane.mapped(parity).is(1);
  const Type& type = lowering.type(vector);
  // On whole words, so that packed elements are not taken apart.
  const int bits = type.count() * numeric::bits(type.element);
  const Type words = bits % 32 == 0 ? vector_type(DType::i32, bits / 32) : type.with(DType::f32);
  const Opcode recast = bits % 32 == 0 ? Opcode::bitcast : Opcode::convert;
  const Value chosen =
      lowering.apply(Opcode::select, {lowering.splat(renames, words.count()),
                                      lowering.value(recast, words, {lowering.pick({vector}, step.from)}),
                                      lowering.value(recast, words, {vector})});
  return lowering.value(recast, type, {chosen});
}

Value take_step(Lowering& lowering, Value vector, const layout::Shuffle& step) {
  const int count = lowering.type(vector).count();
  const int per_word = std::max(32 / numeric::bits(lowering.type(vector).element), 1);
  bool from_itself = true;
  for (int bit = 0; bit < length(step.lane_bases); ++bit) from_itself &= step.lane_bases[bit] == 1 << bit;

  std::map<int, std::vector<int>> registers_by_xor;
  for (int at = 0; at < round_up(count, per_word); ++at)
    registers_by_xor[step.lane_xor[at / per_word]].push_back(std::min(at, count - 1));
  Values parts;
  std::vector<int> places(count, -1);
  int taken = 0;
  for (const auto& [lane_xor, registers] : registers_by_xor) {
    const Value part = lowering.pick({vector}, registers);
    if (from_itself && (lane_xor == 0 || lowering.target.exchanges_lanes)) {
      parts.push_back(lane_xor == 0 ? part : exchange_words(lowering, part, lane_xor));
    } else {
      parts.push_back(shuffle(lowering, part, lowering.team.lane.mapped(step.lane_bases) ^ lane_xor));
    }
    for (const int at : registers) places[at] = taken++;
  }
  return lowering.pick(parts, places);
}

/// A tile's coordinates along `axis`, less those of the thread's register 0.
Value register_coordinates(Lowering& lowering, const Layout& layout, int axis) {
  Integers coordinates;
  for (int at = 0; at < layout.registers.size(); ++at) coordinates.push_back(layout.registers.at(at)[axis]);
  return lowering.value(Opcode::constant, vector_type(DType::i32, length(coordinates)), {}, {{"values", coordinates}});
}

/// Combines the elements of each list of positions, all equally long, into one element of the result.
///
/// A running result, not a tree. The assembler then combines each element as soon as it is made, where it would leave
/// the top of a tree to the end; on an H100 that is worth 3 to 6% of a loop that also feeds the matrix unit.
Value combine_registers(Lowering& lowering, Opcode combine, Value vector, const std::vector<std::vector<int>>& lists) {
  const auto elements_at = [&](int position) {
    std::vector<int> indices;
    indices.reserve(lists.size());
    for (const std::vector<int>& list : lists) indices.push_back(list[position]);
    return lowering.pick({vector}, indices);
  };
  // With few lists, taking pairs first keeps enough independent work in flight.
  const int stride = lists.size() < 4 && lists[0].size() % 2 == 0 ? 2 : 1;
  Value running;
  for (int position = 0; position < length(lists[0]); position += stride) {
    const Value next = stride == 1 ? elements_at(position)
                                   : lowering.apply(combine, {elements_at(position), elements_at(position + 1)});
    running = running ? lowering.apply(combine, {running, next}) : next;
  }
  return running;
}

}  // namespace

std::map<Point, int> registers_by_element(const Layout& layout) {
  std::map<Point, int> found;
  for (int at = 0; at < layout.registers.size(); ++at) found.emplace(layout.registers.at(at), at);
  return found;
}

Value any_in_warp(Lowering& lowering, Value vector) {
  std::vector<int> all(lowering.type(vector).count());
  std::iota(all.begin(), all.end(), 0);
  const Value own = lowering.element(combine_registers(lowering, Opcode::bit_or, vector, {all}), 0);
  return lowering.value(Opcode::vote_any, scalar_type(DType::boolean), {own});
}

Value lower_broadcast(Lowering& lowering, const Op& op) {
  const Value source = op.operands[0];
  const Layout& layout = lowering.layout_of(op.result());
  if (lowering.source.type(source).is_scalar()) return lowering.splat(lowering[source], layout.registers.size());
  const std::map<Point, int> registers = registers_by_element(lowering.layout_of(source));
  std::vector<int> indices(layout.registers.size());
  for (int at = 0; at < length(indices); ++at) {
    indices[at] = registers.at(modulo(layout.registers.at(at), lowering.source.type(source).extents()));
  }
  return lowering.pick({lowering[source]}, indices);
}

Value lower_reduce(Lowering& lowering, const Op& op) {
  const Opcode combine = opcode_named(op.attributes.text("combine")).value_or(Opcode::add);
  const Layout& from = lowering.layout_of(op.operands[0]);
  const Point extents = lowering.source.type(op.result()).extents();
  const std::map<Point, int> registers = registers_by_element(lowering.layout_of(op.result()));
  std::vector<std::vector<int>> lists(registers.size());
  for (int at = 0; at < from.registers.size(); ++at)
    lists[registers.at(modulo(from.registers.at(at), extents))].push_back(at);

  Value vector = combine_registers(lowering, combine, lowering[op.operands[0]], lists);
  for (int bit = 0; bit < length(from.lanes.bases); ++bit) {
    const Point basis = from.lanes.bases[bit];
    if (basis == Point{} || modulo(basis, extents) != Point{}) continue;
    vector = lowering.apply(combine, {vector, exchange_words(lowering, vector, 1 << bit)});
  }
  return vector;
}

Value lower_convert_layout(Lowering& lowering, const Op& op) {
  const Value tile = op.operands[0];
  return change_layout(lowering, lowering[tile], lowering.layout_of(tile), lowering.layout_of(op.result()));
}

Value change_layout(Lowering& lowering, Value vector, const Layout& from, const Layout& to) {
  if (layout::equivalent(from, to)) return vector;

  const DType element = lowering.type(vector).element;
  const DType moved = element == DType::boolean || element == DType::u8 ? DType::i32 : element;
  vector = lowering.convert(vector, moved);
  const layout::Plan plan = layout::plan_conversion(from, to, numeric::bits(moved));
  if (plan.staging) {
    const Value scratch = lowering.allocate_scratch(moved, layout::footprint(*plan.staging));
    const SharedTile staged{scratch, lowering.index(0), {}, &*plan.staging};
    publish(lowering, staged, vector, from, false);
    vector = read_shared(lowering, staged, to);
  }
  for (const layout::Step& step : plan.steps) {
    vector = std::visit([&](const auto& kind) { return take_step(lowering, vector, kind); }, step);
  }
  if (element != DType::boolean) return lowering.convert(vector, element);
  return lowering.apply(Opcode::not_equal, vector, 0);
}

Value lower_iota(Lowering& lowering, const Op& op) {
  const Layout& layout = lowering.layout_of(op.result());
  const int axis = op.attributes.count("axis");
  const Value own = lowering.splat(lowering.thread_point(layout).at[axis], layout.registers.size());
  return lowering.apply(Opcode::add, {register_coordinates(lowering, layout, axis), own});
}

std::optional<Value> compare_with_iota(Lowering& lowering, const Op& op, const std::vector<const Op*>& definitions) {
  if (op.code != Opcode::less && op.code != Opcode::less_equal) return std::nullopt;
  for (const int side : {0, 1}) {
    const Op* iota = definitions[op.operands[side].id];
    if (iota != nullptr && iota->code == Opcode::broadcast) iota = definitions[iota->operands[0].id];
    if (iota == nullptr || iota->code != Opcode::iota) continue;
    const int axis = iota->attributes.count("axis");
    if (lowering.source.type(iota->result()).shape[axis] == 1) continue;

    // The thread's own part moves to the other side, which leaves constants. No coordinate is negative, so the clamp
    // changes no outcome, and it keeps the subtraction from wrapping.
    const Layout& layout = lowering.layout_of(op.result());
    const Value own = lowering.splat(lowering.thread_point(layout).at[axis], layout.registers.size());
    Values operands(2);
    operands[side] = register_coordinates(lowering, layout, axis);
    operands[1 - side] =
        lowering.apply(Opcode::subtract, {lowering.apply(Opcode::maximum, lowering[op.operands[1 - side]], -1), own});
    return lowering.apply(op.code, operands);
  }
  return std::nullopt;
}

}  // namespace warpkiln::passes::lanes
