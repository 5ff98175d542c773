#include "passes/vulkan/products.h"

#include <algorithm>
#include <numeric>

#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes::subgroups {
namespace {

using namespace ir;
using target::CooperativeShape;

/// The best first.
std::vector<CooperativeShape> shapes_that_fit(const Kernel& kernel, const target::Target& target, const Op& dot) {
  const Type& a = kernel.type(dot.operands[0]);
  std::vector<CooperativeShape> shapes = target::usable_matrices(*target.vulkan, a.element);
  std::erase_if(shapes, [&](const CooperativeShape& shape) {
    return a.shape[0] % shape.rows != 0 || a.shape[1] % shape.contraction != 0 ||
           kernel.type(dot.result()).shape[1] % shape.columns != 0;
  });
  return shapes;
}

/// Seen from the matrix: a row of `b` runs across the contraction, and one of `a` along it.
Value load_matrix(Lowering& lowering, const Staged& staged, int side, const CooperativeShape& shape, Index outer,
                  Index k) {
  const Type type{Kind::matrix, shape.input,
                  side == 0 ? Shape{shape.rows, shape.contraction} : Shape{shape.contraction, shape.columns}};
  return lowering.value(Opcode::cooperative_load, type, {staged.buffer, staged.at(outer, k)},
                        {{"use", side == 0 ? "a" : "b"},
                         {"stride", staged.stride},
                         {"by_columns", staged.contracted_axis == side ? 1 : 0}});
}

/// `step` gets each number below `count`: written out if `unrolled`, and else in a loop, where it knows only the index.
Value repeat(Lowering& lowering, int count, bool unrolled, Value sums,
             const std::function<Value(Index index, int number, Value sums)>& step) {
  if (unrolled || count == 1) {
    for (int number = 0; number < count; ++number) sums = step(lowering.index(number), number, sums);
    return sums;
  }
  return lowering.for_range(
      lowering.integer(0), lowering.integer(count), {sums},
      [&](Value index, const Values& carried) { return Values{step(lowering.index(index), 0, carried[0])}; })[0];
}

}  // namespace

std::optional<CooperativeShape> leading_matrix(const Kernel& kernel, const target::Target& target) {
  std::optional<CooperativeShape> found;
  walk(kernel.body, [&](const Op& op) {
    if (found || op.code != Opcode::dot) return;
    if (const auto shapes = shapes_that_fit(kernel, target, op); !shapes.empty()) found = shapes[0];
  });
  return found;
}

Products::Products(Fragments& fragments, const std::vector<const Op*>& definitions, const Room& room)
    : fragments_(fragments), definitions_(definitions), room_(room) {
  walk(lowering_.source.body, [&](const Op& op) {
    const Op* a = op.code == Opcode::dot ? definitions[op.operands[0].id] : nullptr;
    if (a == nullptr || a->code != Opcode::in_registers || operand(a->result(), 0).load == nullptr) return;
    if (const auto shape = matrix_for(op)) asked_.emplace(a->result(), *shape);
  });
  std::map<const Op*, int> depths;
  if (room.keeps) find_reused(lowering_.source.body, depths, 0);
}

/// Depths count the loops around an op.
void Products::find_reused(const Block& block, std::map<const Op*, int>& depths, int depth) {
  for (const Op& op : block.ops) {
    if (op.code == Opcode::load) depths[&op] = depth;
    for (const Block& region : op.regions) find_reused(region, depths, is_loop(op) ? depth + 1 : depth);
    if (op.code != Opcode::dot) continue;
    for (const int side : {0, 1}) {
      const Operand from = operand(op.operands[side], side);
      if (from.load == nullptr || depths.at(from.load) == depth || asked_.contains(op.operands[side])) continue;
      reused_.emplace(from.tile, Kept{from, matrix_for(op) ? Reader::matrices : Reader::threads});
    }
  }
}

void Products::keep_if_reused(Value tile) {
  if (!reused_.contains(tile)) return;
  Kept& tile_kept = kept_.emplace_back(reused_.at(tile));
  const int contraction = lowering_.source.type(tile).shape[tile_kept.operand.contracted_axis()];
  fragments_.meet();
  tile_kept.staged = stage_slice(fragments_, tile_kept.operand, tile_kept.reader, lowering_.index(0), contraction,
                                 room_.buffers + length(kept_));
  fragments_.meet();
}

std::optional<Staged> Products::kept(const Operand& operand, Reader reader) const {
  for (const Kept& one : kept_) {
    if (one.operand.tile == operand.tile && one.operand.conversions == operand.conversions && one.reader == reader)
      return Staged{one.staged.buffer, one.staged.stride, operand.contracted_axis()};
  }
  return std::nullopt;
}

Staged Products::stage_in_turn(const Operand& operand, Reader reader, Index first, int extent) {
  return stage_slice(fragments_, operand, reader, first, extent, turns_.at(operand.side)++ % room_.buffers);
}

std::optional<CooperativeShape> Products::matrix_for(const Op& dot) const {
  for (const CooperativeShape& shape : shapes_that_fit(lowering_.source, lowering_.target, dot)) {
    if (layout::Point{shape.rows, shape.columns} == fragments_.extents()) return shape;
  }
  return std::nullopt;
}

Operand Products::operand(Value value, int side) const {
  return trace_operand(lowering_.source, definitions_, value, side);
}

void Products::hold_if_asked(Value tile) {
  if (!asked_.contains(tile)) return;
  const CooperativeShape& shape = asked_.at(tile);
  const Type& type = lowering_.source.type(tile);
  // As the transpose of a `b`, it passes through memory that the dots need anyway. A matrix made of single
  // registers would be put together anew for each dot by NVIDIA's driver.
  Operand a = operand(tile, 1);
  a.transposed = !a.transposed;
  const int slice = slice_that_fits(lowering_, a, Reader::matrices, shape.contraction, room_);
  for (int first = 0; first < type.shape[1]; first += slice) {
    fragments_.meet();
    const Staged staged = stage_in_turn(a, Reader::matrices, lowering_.index(first), slice);
    fragments_.meet();
    for (int k = 0; k < slice; k += shape.contraction)
      held_[tile].push_back(load_strips(staged, type, shape, lowering_.index(k)));
  }
}

Products::Held Products::held_operand(const Op& dot, const CooperativeShape& shape) {
  if (held_.contains(dot.operands[0])) return held_.at(dot.operands[0]);
  const Operand a = operand(dot.operands[0], 0);
  const target::VulkanAbilities& device = *lowering_.target.vulkan;
  if (!target::chains(device, shape) || a.load != nullptr || a.transposed) return {};
  // The device's conversion narrows too. If it is sure to round to even, it can take the f32 that the operand came
  // from.
  const Op* narrowing = definitions_[a.tile.id];
  const bool narrows =
      narrowing != nullptr && (narrowing->code == Opcode::convert || narrowing->code == Opcode::round_to);
  Value vector = lowering_[a.tile];
  if (device.matrix_conversions && narrows && shape.input == DType::f16 && device.rounds_halves) {
    vector = lowering_.convert(lowering_[narrowing->operands[0]], DType::f32);
  } else if (!shape.order.is_that_of_a) {
    vector = lowering_.convert(vector, DType::f32);
  }
  const Grid grid = fragments_.grid(lowering_.source.type(a.tile).shape);
  Held held(grid.across);
  for (int step = 0; step < grid.across; ++step) {
    for (int strip = 0; strip < grid.strips; ++strip) {
      held[step].push_back(lowering_.value(Opcode::cooperative_convert,
                                           {Kind::matrix, shape.input, {shape.rows, shape.contraction}},
                                           {lowering_.slice(vector, grid.first_of(strip, step), grid.each())}));
    }
  }
  return held;
}

Values Products::load_strips(const Staged& a, const Type& tile, const CooperativeShape& shape, Index k) {
  const Grid grid = fragments_.grid(tile.shape);
  Values strips;
  for (int strip = 0; strip < grid.strips; ++strip) {
    strips.push_back(load_matrix(lowering_, a, 0, shape, fragments_.first_row(grid, strip), k));
  }
  return strips;
}

Value Products::add_matrices(const Values& strips, const Staged& b, const CooperativeShape& shape, Index k,
                             Value sums) {
  const int each = shape.rows * shape.columns / lowering_.target.lanes;
  Values parts(lowering_.type(sums).count() / each);
  const int across = length(parts) / length(strips);
  for (int fragment = 0; fragment < across; ++fragment) {
    const Value right = load_matrix(lowering_, b, 1, shape, lowering_.index(fragment * shape.columns), k);
    for (int strip = 0; strip < length(strips); ++strip) {
      const int at = strip * across + fragment;
      parts[at] = lowering_.value(Opcode::cooperative_multiply, vector_type(DType::f32, each),
                                  {strips[strip], right, lowering_.slice(sums, at * each, each)});
    }
  }
  return lowering_.concatenate(parts);
}

/// A lane reads one element of `a` for each of its rows, and one of `b` for each of its columns.
Value Products::add_elements(const std::array<Staged, 2>& staged, const std::array<Index, 2>& k,
                             const std::vector<Place>& places, Value sums) {
  const auto factor = [&](int side) {
    std::map<Value, int> known;
    Values elements;
    std::vector<int> indices;
    for (const Place& place : places) {
      const Index outer = side == 0 ? place.row : place.column;
      const auto [at, is_new] = known.emplace(outer, length(elements));
      if (is_new) {
        elements.push_back(lowering_.value(Opcode::read, scalar_type(DType::f32),
                                           {staged[side].buffer, staged[side].at(outer, k[side])}));
      }
      indices.push_back(at->second);
    }
    return lowering_.pick(elements, indices);
  };
  return lowering_.apply(Opcode::multiply_add, {factor(0), factor(1), sums});
}

Value Products::multiply(const Op& dot) {
  const Type& a = lowering_.source.type(dot.operands[0]);
  const Type& result = lowering_.source.type(dot.result());
  const std::optional<CooperativeShape> shape = matrix_for(dot);
  const Reader reader = shape ? Reader::matrices : Reader::threads;
  const bool is_software = lowering_.target.vulkan->is_software;
  const int step = shape ? shape->contraction : std::gcd(a.shape[1], is_software ? 1 : 4);
  const Held held = shape ? held_operand(dot, *shape) : Held();
  const std::vector<Place> places = shape ? std::vector<Place>() : fragments_.places(result.shape);
  const std::array operands{operand(dot.operands[0], 0), operand(dot.operands[1], 1)};

  // Each operand is held, or is whole in shared memory, or else comes from its tensor in slices.
  std::array<Staged, 2> staged;
  std::array<bool, 2> in_slices{};
  int slice = a.shape[1];
  fragments_.meet();
  for (int side = held.empty() ? 0 : 1; side < 2; ++side) {
    if (operands[side].load == nullptr) {
      staged[side] = stage_tile(fragments_, operands[side], reader);
    } else if (const std::optional<Staged> whole = kept(operands[side], reader)) {
      staged[side] = *whole;
    } else {
      in_slices[side] = true;
      slice = std::min(slice, slice_that_fits(lowering_, operands[side], reader, step, room_));
    }
  }

  const bool unrolled = !held.empty() || (shape && !is_software);
  const auto add_slice = [&](Index index, int number, Value sums) {
    fragments_.meet();
    for (const int side : {0, 1}) {
      if (in_slices[side]) staged[side] = stage_in_turn(operands[side], reader, index * slice, slice);
    }
    fragments_.meet();
    return repeat(lowering_, slice / step, unrolled, sums, [&](Index inner, int inner_number, Value so_far) {
      const auto k_in = [&](int side) { return in_slices[side] ? inner * step : inner * step + index * slice; };
      if (!shape) {
        for (int at = 0; at < step; ++at) so_far = add_elements(staged, {k_in(0) + at, k_in(1) + at}, places, so_far);
        return so_far;
      }
      const Values strips =
          held.empty() ? load_strips(staged[0], a, *shape, k_in(0)) : held[number * slice / step + inner_number];
      return add_matrices(strips, staged[1], *shape, k_in(1), so_far);
    });
  };
  const Value initial =
      dot.operands.size() == 3 ? lowering_[dot.operands[2]] : lowering_.constant(fragments_.lane_type(result), 0);
  // `fetch_ahead` carries a fetch round one loop only, so a few slices are better written out.
  const int slices = a.shape[1] / slice;
  return repeat(lowering_, slices, !held.empty() || (unrolled && slices <= 2), initial, add_slice);
}

}  // namespace warpkiln::passes::subgroups
