#include "passes/vulkan/tiles.h"

#include <algorithm>
#include <numeric>

#include "passes/decode.h"
#include "support/integers.h"

namespace warpkiln::passes::subgroups {
namespace {

using namespace ir;

/// Shrinks rows to `width` columns: first among a lane's own fragments, and then if need be within one.
class RowReduction {
 public:
  RowReduction(Fragments& fragments, Opcode combine, const Shape& tile, int width)
      : fragments_(fragments), combine_(combine), tile_(tile), width_(width) {}

  Value run(Value vector) {
    const bool shuffles = columns_ % width_ == 0 && numeric::bits(lowering_.type(vector).element) == 32;
    if (combine_ == Opcode::add && tile_[1] % columns_ != 0) vector = without_copies(vector);
    Values strips;
    for (int strip = 0; strip < from_.strips; ++strip) {
      const Value few = fold(vector, strip);
      if (width_ % columns_ == 0) {
        strips.push_back(few);
      } else {
        strips.push_back(shuffles ? among_lanes(within_lane(few)) : through_memory(few));
      }
    }
    return lowering_.concatenate(strips);
  }

 private:
  /// Of a register in a strip.
  [[nodiscard]] Index coordinate(const Grid& grid, int at, int axis) const {
    const int first = axis == 0 ? 0 : at / grid.each() % grid.across * columns_;
    return fragments_.origin(axis) + (first + grid.offsets[at % grid.each()][axis]);
  }

  Value combined(Value so_far, Value next) { return so_far ? lowering_.apply(combine_, {so_far, next}) : next; }

  Value without_copies(Value vector) {
    Values real;
    for (int at = 0; at < from_.registers(); ++at) real.push_back(coordinate(from_, at, 1) < tile_[1]);
    return lowering_.apply(Opcode::select,
                           {lowering_.concatenate(real), vector, lowering_.constant(lowering_.type(vector), 0)});
  }

  /// Combines the fragments whose columns agree modulo the width.
  Value fold(Value vector, int strip) {
    Values parts(folded_across_);
    for (int fragment = 0; fragment < from_.across; ++fragment) {
      Value& part = parts[fragment % folded_across_];
      part = combined(part, lowering_.slice(vector, from_.first_of(strip, fragment), from_.each()));
    }
    return lowering_.concatenate(parts);
  }

  Value within_lane(Value fragment) {
    std::vector<std::vector<int>> terms(to_.each());
    for (int at = 0; at < from_.each(); ++at) terms[to_.element_at(from_.offsets[at])].push_back(at);
    Value totals;
    for (int term = 0; term < length(terms[0]); ++term) {
      std::vector<int> indices;
      for (const std::vector<int>& of_total : terms) indices.push_back(of_total[term]);
      totals = combined(totals, lowering_.pick({fragment}, indices));
    }
    return totals;
  }

  Value among_lanes(Value own) {
    const std::vector<layout::Point>& bases = fragments_.lanes().bases;
    for (int bit = 0; bit < length(bases); ++bit) {
      if (bases[bit][1] < width_) continue;
      own = combined(own, lowering_.value(Opcode::shuffle, lowering_.type(own), {own, lowering_.team.lane ^ 1 << bit}));
    }
    return own;
  }

  Value through_memory(Value few) {
    const DType element = lowering_.type(few).element;
    const int stride = folded_across_ * columns_ + 1;
    const Value buffer = fragments_.scratch("rows", element, lowering_.team.warps * rows_ * stride);
    const auto row_start = [&](const Grid& grid, int at) {
      return (lowering_.team.warp * rows_ + coordinate(grid, at, 0)) * stride;
    };
    lowering_.effect(Opcode::sync_warp);
    for (int at = 0; at < lowering_.type(few).count(); ++at) {
      lowering_.effect(Opcode::write,
                       {buffer, row_start(from_, at) + coordinate(from_, at, 1), lowering_.element(few, at)});
    }
    lowering_.effect(Opcode::sync_warp);

    Values totals(to_.registers() / to_.strips);
    for (int at = 0; at < length(totals); ++at) {
      const Index first = row_start(to_, at) + coordinate(to_, at, 1) % width_;
      for (int term = 0; term < std::min(stride - 1, tile_[1]); term += width_)
        totals[at] = combined(totals[at], lowering_.value(Opcode::read, scalar_type(element), {buffer, first + term}));
    }
    return lowering_.concatenate(totals);
  }

  Fragments& fragments_;
  Lowering& lowering_ = fragments_.lowering;
  int rows_ = fragments_.extents()[0];
  int columns_ = fragments_.extents()[1];
  Opcode combine_;
  Shape tile_;
  int width_;
  Grid from_ = fragments_.grid(tile_);
  Grid to_ = fragments_.grid({tile_[0], width_});
  int folded_across_ = std::min(from_.across, std::lcm(columns_, width_) / columns_);
};

/// A tile whose element at each place is the one that `source` names in another.
Value rearrange(Fragments& fragments, Value vector, const Shape& from, const Shape& to,
                const std::function<Place(const Place&)>& source) {
  Lowering& lowering = fragments.lowering;
  const DType element = lowering.type(vector).element;
  const int stride = from[1] | 1;
  const Value buffer = fragments.scratch("elements of a", element, from[0] * stride);
  const auto index_of = [&](const Place& place) { return place.row * stride + place.column; };
  fragments.meet();
  fragments.write_each(from, vector, [&](const Place& place, Value value) {
    lowering.effect(Opcode::write, {buffer, index_of(place), value});
  });
  fragments.meet();
  Values elements;
  for (const Place& place : fragments.places(to)) {
    elements.push_back(lowering.value(Opcode::read, scalar_type(element), {buffer, index_of(source(place))}));
  }
  return lowering.concatenate(elements);
}

}  // namespace

Value number_elements(const Fragments& fragments, const Shape& tile, int axis) {
  Values numbers;
  for (const Place& place : fragments.places(tile)) numbers.push_back(axis == 0 ? place.row : place.column);
  return fragments.lowering.concatenate(numbers);
}

Value broadcast_tile(const Fragments& fragments, Value vector, const Shape& from, const Shape& to) {
  const Grid small = fragments.grid(from);
  const Grid large = fragments.grid(to);
  std::vector<int> indices(large.registers());
  for (int at = 0; at < length(indices); ++at) {
    const int fragment = at / large.each();
    indices[at] = small.first_of(fragment / large.across % small.strips, fragment % large.across % small.across) +
                  small.element_at(large.offsets[at % large.each()]);
  }
  return fragments.lowering.pick({vector}, indices);
}

Value transpose_tile(Fragments& fragments, Value vector, const Shape& from) {
  return rearrange(fragments, vector, from, {from[1], from[0]}, [](const Place& at) {
    return Place{at.column, at.row};
  });
}

Value unpack_tile(Fragments& fragments, const Op& unpack) {
  Lowering& lowering = fragments.lowering;
  const Type& result = lowering.source.type(unpack.result());
  const auto spread = [&](Value tile) {
    const Shape& from = lowering.source.type(tile).shape;
    return rearrange(fragments, lowering[tile], from, result.shape, [&](const Place& at) {
      return Place{at.row, at.column / (result.shape[1] / from[1])};
    });
  };
  Value values = spread(unpack.operands[0]);
  if (lowering.type(values).element == DType::u8) {
    const Value odd = lowering.apply(Opcode::bit_and, number_elements(fragments, result.shape, 1), 1);
    const Value shift = lowering.apply(Opcode::multiply, odd, 4);
    values = decode_e2m1(lowering, lowering.apply(Opcode::shift_right, {lowering.convert(values, DType::i32), shift}));
  }
  values = lowering.convert(values, DType::f32);
  const ScaleFactors scale = decode_e8m0(lowering, spread(unpack.operands[1]));
  for (const Value factor : {scale.half_or_one, scale.power})
    values = lowering.apply(Opcode::multiply, {values, factor});
  return lowering.convert(values, result.element);
}

Value reduce_tile(Fragments& fragments, Opcode combine, Value vector, const Shape& from, const Shape& to) {
  if (from[0] == to[0]) return RowReduction(fragments, combine, from, to[1]).run(vector);
  const Value across = transpose_tile(fragments, vector, from);
  return transpose_tile(fragments, RowReduction(fragments, combine, {from[1], from[0]}, to[0]).run(across),
                        {to[1], to[0]});
}

}  // namespace warpkiln::passes::subgroups
