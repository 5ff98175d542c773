#include "passes/vulkan/tiles.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "passes/decode.h"
#include "passes/gpu/lanes/global_memory.h"
#include "support/integers.h"

namespace warpkiln::passes::subgroups {
namespace {

using namespace ir;

/// Shrinks rows to `width` columns: first among a lane's own fragments, and then if need be within one.
class RowReduction {
 public:
  RowReduction(Fragments& fragments, Opcode combine, const Shape& tile, int width)
      : fragments_(fragments), combine_(combine), tile_(tile), width_(width), folded_(fragments.grid(tile)) {
    folded_.across = std::min(folded_.across, std::lcm(columns_, width) / columns_);
  }

  Value run(Value vector) {
    const Type type = lowering_.type(vector);
    if (combine_ == Opcode::add && tile_[1] % columns_ != 0) vector = without_copies(vector);
    Values strips;
    for (int strip = 0; strip < folded_.strips; ++strip) {
      const Value few = fold(vector, strip);
      if (width_ % columns_ == 0) {
        strips.push_back(few);
      } else if (!fragments_.are_matrices() && columns_ % width_ == 0 && numeric::bits(type.element) == 32) {
        strips.push_back(by_shuffles(few));
      } else if (fragments_.are_matrices() && lowering_.target.vulkan->matrix_conversions && width_ == 1 &&
                 type.element == DType::f32) {
        strips.push_back(
            lowering_.value(Opcode::cooperative_reduce, lowering_.type(few), {few},
                            {{"combine", std::string(info(combine_).name)}, {"shape", Integers{rows_, columns_}}}));
      } else {
        strips.push_back(through_memory(few));
      }
    }
    return lowering_.concatenate(strips);
  }

 private:
  Value without_copies(Value vector) {
    const Grid held = fragments_.grid(tile_);
    Values real;
    for (int at = 0; at < held.registers(); ++at) {
      real.push_back(fragments_.within(1, at % held.each) + at / held.each % held.across * columns_ < tile_[1]);
    }
    return lowering_.apply(Opcode::select,
                           {lowering_.concatenate(real), vector, lowering_.constant(lowering_.type(vector), 0)});
  }

  /// Combines the fragments whose columns agree modulo the width.
  Value fold(Value vector, int strip) {
    const Grid held = fragments_.grid(tile_);
    Values parts(folded_.across);
    for (int fragment = 0; fragment < held.across; ++fragment) {
      const Value next = lowering_.slice(vector, held.first_of(strip, fragment), held.each);
      Value& part = parts[fragment % folded_.across];
      part = part ? lowering_.apply(combine_, {part, next}) : next;
    }
    return lowering_.concatenate(parts);
  }

  Value from_lane(Value value, Index lane) {
    return lowering_.value(Opcode::shuffle, lowering_.type(value), {value, lane});
  }

  Value by_shuffles(Value own) {
    for (int bit = width_; bit < columns_; bit *= 2)
      own = lowering_.apply(combine_, {own, from_lane(own, lowering_.team.lane ^ bit)});
    return own;
  }

  Value through_memory(Value few) {
    const DType element = lowering_.type(few).element;
    const int stride = folded_.across * columns_ + 1;
    const Value buffer = fragments_.scratch("rows", element, lowering_.team.warps * rows_ * stride);
    const auto index_of = [&](Index row, Index column) {
      return (lowering_.team.warp * rows_ + row) * stride + column;
    };
    const auto row_of = [&](int at) { return fragments_.within(0, at % folded_.each); };
    const auto column_of = [&](int at) {
      return fragments_.within(1, at % folded_.each) + at / folded_.each * columns_;
    };
    lowering_.effect(Opcode::sync_warp);
    for (int at = 0; at < folded_.across * folded_.each; ++at) {
      lowering_.effect(Opcode::write, {buffer, index_of(row_of(at), column_of(at)), lowering_.element(few, at)});
    }
    lowering_.effect(Opcode::sync_warp);

    const auto total = [&](Index row, Index column) {
      const Index first = index_of(row, column);
      Value running;
      for (int term = 0; term < std::min(stride - 1, tile_[1]); term += width_) {
        const Value next = lowering_.value(Opcode::read, scalar_type(element), {buffer, first + term});
        running = running ? lowering_.apply(combine_, {running, next}) : next;
      }
      return running;
    };
    // If there are lanes enough, each result is worked out once.
    const bool shares = rows_ * width_ <= lowering_.target.lanes && numeric::bits(element) == 32;
    const Index lane = lowering_.team.lane;
    const Value own = shares ? total(lane / width_ % rows_, lane % width_) : Value();
    Values results;
    for (int at = 0; at < divide_up(width_, columns_) * folded_.each; ++at) {
      const Index column = column_of(at) % width_;
      results.push_back(shares ? from_lane(own, row_of(at) * width_ + column) : total(row_of(at), column));
    }
    return lowering_.concatenate(results);
  }

  Fragments& fragments_;
  Lowering& lowering_ = fragments_.lowering;
  int rows_ = fragments_.extents()[0];
  int columns_ = fragments_.extents()[1];
  Opcode combine_;
  Shape tile_;
  int width_;
  Grid folded_;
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
    const int fragment = at / large.each;
    indices[at] = small.first_of(fragment / large.across % small.strips, fragment % large.across % small.across) +
                  at % large.each;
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

Value load_tile(const Fragments& fragments, const Op& load) {
  Lowering& lowering = fragments.lowering;
  const lanes::Window window(lowering, load);
  Values elements;
  for (const Place& place : fragments.places(lowering.source.type(load.result()).shape)) {
    elements.push_back(window.read(window.element(window.row(place.row), place.column), 1));
  }
  return lowering.concatenate(elements);
}

void store_tile(const Fragments& fragments, const Op& store) {
  Lowering& lowering = fragments.lowering;
  const lanes::Window window(lowering, store);
  const Value tile = store.operands.back();
  const std::vector<Place> places = fragments.places(lowering.source.type(tile).shape);
  for (int at = 0; at < length(places); ++at) {
    const lanes::Window::Element to = window.element(window.row(places[at].row), places[at].column);
    lowering.if_then(to.inside & places[at].is_first, [&] {
      lowering.effect(Opcode::write, {window.tensor(), to.index, lowering.element(lowering[tile], at)});
    });
  }
}

void scatter_tile(const Fragments& fragments, const Op& scatter) {
  Lowering& lowering = fragments.lowering;
  const std::vector<Place> places = fragments.places(lowering.source.type(scatter.operands[1]).shape);
  for (int at = 0; at < length(places); ++at) {
    lowering.if_then(places[at].is_first, [&] { lanes::scatter_register(lowering, scatter, at); });
  }
}

}  // namespace warpkiln::passes::subgroups
