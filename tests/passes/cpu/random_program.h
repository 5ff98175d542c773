#pragma once

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "ir/builder.h"
#include "support/integers.h"

namespace warpkiln::passes {

/// Tile programs of awkward shapes that reuse their tiles often. Every number stays a small integer, so the order of
/// sums and the width of floats make no difference. The arguments are the inputs and then the output, of three axes.
class RandomProgram {
 public:
  static constexpr std::array inputs{DType::f32, DType::f16, DType::bf16, DType::f32};
  static constexpr int outputs = 4;

  explicit RandomProgram(int seed) : random_(seed) {}

  ir::Kernel build() {
    constexpr std::array choices{1, 2, 3, 4, 8, 16, 20, 32, 33, 48};
    extents_ = {choices.at(below(10)), choices.at(below(10)), choices.at(5 + below(5))};
    for (const DType element : inputs) add_argument(element);
    const Value out = add_argument(DType::f32);
    for (int plane = 0; plane < outputs; ++plane) {
      const int rows = extent();
      const Value result = plane % 2 == 0 ? make(rows, extent(), 4) : alive_[below(length(alive_))];
      builder_.effect(Opcode::store, {out, number(plane), number(below(3) - 1), number(below(3) - 1), result});
    }
    return kernel_;
  }

 private:
  using Opcode = ir::Opcode;
  using Value = ir::Value;
  using Values = ir::Values;

  int below(int limit) { return static_cast<int>(random_() % limit); }
  int extent() { return extents_.at(below(3)); }
  Value number(int value) { return builder_.integer(value); }
  static ir::Type floats(int rows, int columns) { return ir::tile_type(DType::f32, rows, columns); }

  Value add_argument(DType element) {
    return kernel_.body.arguments.emplace_back(
        kernel_.make_value({ir::Kind::tensor, element, ir::Shape(3, ir::any_size)}));
  }

  /// Back into the range from -4 to 4, without losing the low digits.
  Value tame(Value tile) {
    return builder_.convert(builder_.apply(Opcode::remainder, builder_.convert(tile, DType::i32), 5), DType::f32);
  }

  /// An old tile of this shape, or a new one.
  Value tile(int rows, int columns, int depth) {
    Values old;
    std::copy_if(alive_.begin(), alive_.end(), std::back_inserter(old),
                 [&](Value value) { return builder_.type(value) == floats(rows, columns); });
    if (old.empty() || (depth > 0 && below(2) == 0)) return make(rows, columns, depth);
    return old[length(old) - 1 - below(std::min(length(old), 4))];
  }

  Value make(int rows, int columns, int depth) {
    const Value made =
        depth <= 0 ? builder_.convert(load(rows, columns), DType::f32) : compute(rows, columns, depth - 1);
    return alive_.emplace_back(made);
  }

  Value load(int rows, int columns) {
    const int which = below(length(inputs));
    const Value row = builder_.apply(Opcode::add, {index_, number(below(6) - 2)});
    return builder_.value(Opcode::load, ir::tile_type(inputs.at(which), rows, columns),
                          {kernel_.body.arguments[which], number(below(9) / 4), row, number(below(5) / 2 * 2 - 2)});
  }

  Value compute(int rows, int columns, int depth) {
    const ir::Type type = floats(rows, columns);
    switch (below(10)) {
      case 0: {
        constexpr std::array codes{Opcode::add, Opcode::subtract, Opcode::multiply, Opcode::maximum};
        const Opcode code = codes.at(below(4));
        return tame(builder_.apply(code, {tile(rows, columns, depth), tile(rows, columns, depth)}));
      }
      case 1: {
        const Value rank = builder_.value(Opcode::iota, type.with(DType::i32), {}, {{"axis", std::int64_t{below(2)}}});
        const Value early = builder_.apply(Opcode::less, rank, below(20));
        return builder_.apply(Opcode::select, {early, tile(rows, columns, depth), tile(rows, columns, depth)});
      }
      case 2:
        return builder_.value(Opcode::broadcast, type,
                              {below(2) == 0 ? tile(1, columns, depth) : tile(rows, 1, depth)});
      case 3: return transposed(rows, columns, depth);
      case 4: return reduce(rows, columns, depth);
      case 5:
      case 6: return dot(rows, columns, depth);
      case 7: return branch(rows, columns, depth);
      default: return loop(rows, columns, depth);
    }
  }

  Value transposed(int height, int width, int depth) {
    return builder_.value(Opcode::transpose, floats(height, width), {tile(width, height, depth)});
  }

  Value reduce(int rows, int columns, int depth) {
    constexpr std::array combines{"add", "minimum", "maximum"};
    const auto grown = [&](int small) { return small == 1 ? extent() : small * (1 + below(small > 50 ? 1 : 3)); };
    const Value source = below(2) == 0 ? tile(grown(rows), columns, depth) : tile(rows, grown(columns), depth);
    return tame(builder_.value(Opcode::reduce, floats(rows, columns), {source}, {{"combine", combines.at(below(3))}}));
  }

  Value dot(int rows, int columns, int depth) {
    const auto factor = [&](int height, int width) {
      const int kind = below(4);
      if (kind == 0) return load(height, width);
      return kind == 1 ? transposed(height, width, depth) : tile(height, width, depth);
    };
    const int inner = extent();
    Values operands{factor(rows, inner), factor(inner, columns)};
    if (below(2) == 0) operands.push_back(tile(rows, columns, depth));
    return tame(builder_.value(Opcode::dot, floats(rows, columns), operands));
  }

  /// Two tiles for a region to yield.
  Values pair(int rows, int columns, int depth, const Values& arguments = {}) {
    const Values outside = alive_;
    alive_.insert(alive_.end(), arguments.begin(), arguments.end());
    Values made{tile(rows, columns, depth), tile(rows, columns, depth)};
    alive_ = outside;
    return made;
  }

  Value branch(int rows, int columns, int depth) {
    const Value condition = builder_.apply(Opcode::equal, tile(rows, 1, 0), below(7) - 3);
    std::vector<ir::Block> sides(2);
    for (ir::Block& side : sides) side = builder_.region({}, [&](const Values&) { return pair(rows, columns, depth); });
    const ir::Type type = floats(rows, columns);
    const Values results = builder_.values(Opcode::if_any, {type, type}, {condition}, {}, std::move(sides));
    alive_.push_back(results[0]);
    return results[1];
  }

  Value loop(int rows, int columns, int depth) {
    const Values initial{tile(rows, columns, depth - 1), tile(rows, columns, depth - 1)};
    const Value outer = index_;
    const Value end = number(1 + below(3));
    const Values results = builder_.for_range(outer, end, initial, [&](Value index, const Values& carried) {
      index_ = index;
      return pair(rows, columns, depth, carried);
    });
    index_ = outer;
    alive_.push_back(results[0]);
    return results[1];
  }

  std::mt19937 random_;
  ir::Kernel kernel_{.name = "random_program"};
  ir::Builder builder_{kernel_, kernel_.body};
  std::array<int, 3> extents_{};
  Values alive_;
  Value index_ = number(0);  ///< Of the innermost loop.
};

}  // namespace warpkiln::passes
