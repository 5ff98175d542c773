#include "passes/gpu/lanes/unpack.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "passes/decode.h"
#include "passes/gpu/lanes/registers.h"
#include "passes/gpu/lanes/shared_memory.h"
#include "support/integers.h"

namespace warpkiln::passes::lanes {
namespace {

using namespace ir;
using layout::Layout;
using layout::Point;

/// The layout of a tile with one column for each `group` of `layout`'s, in which each thread holds the groups of its
/// elements.
Layout in_groups(Layout layout, int group) {
  for (layout::Dimension* dimension : {&layout.registers, &layout.lanes, &layout.warps}) {
    for (Point& basis : dimension->bases) basis[1] /= group;
    for (layout::Repeat& repeat : dimension->repeats) {
      if (repeat.step[1] == 0) continue;
      const int step = std::max(repeat.step[1], group);
      repeat = {std::max(repeat.count * repeat.step[1] / step, 1), {0, step / group}};
    }
  }
  std::erase(layout.registers.bases, Point{});
  std::erase_if(layout.registers.repeats, [](const layout::Repeat& repeat) { return repeat.count == 1; });
  return layout;
}

/// An operand with fewer columns than the result.
struct Source {
  Source(const Layout& result, int group) : layout(in_groups(result, group)) {
    const std::map<Point, int> own = registers_by_element(layout);
    for (int at = 0; at < result.registers.size(); ++at) {
      const auto [row, column] = result.registers.at(at);
      register_for.push_back(own.at({row, column / group}));
    }
  }

  Layout layout;
  std::vector<int> register_for;  ///< By register of the result.
};

class Unpacker {
 public:
  Unpacker(Lowering& lowering, const Op& op)
      : lowering_(lowering),
        op_(op),
        result_(lowering.source.type(op.result())),
        packed_(lowering.source.type(op.operands[0]).element == DType::u8),
        codes_(*result_.layout, packed_ ? 2 : 1),
        scales_(*result_.layout, scale_block) {}

  Value run() {
    const bool in_pairs = packed_ && lowering_.target.works_on_packed_words && layout::run_length(*result_.layout) >= 2;
    if (!in_pairs || result_.element == DType::f32) return by_element();
    if (result_.element == DType::bf16) return by_pair();
    return op_.attributes.has("folded") ? by_table() : by_element();
  }

 private:
  Value codes() {
    const Value tile = op_.operands[0];
    if (lowering_.source.type(tile).kind == Kind::shared) {
      return read_shared(lowering_, lowering_.shared_tiles.at(tile), codes_.layout);
    }
    return change_layout(lowering_, lowering_[tile], lowering_.layout_of(tile), codes_.layout);
  }

  [[nodiscard]] Value scales() const { return lowering_[op_.operands[1]]; }

  /// Hands what was worked out from each scale to all the lanes that need it.
  Value spread(Value by_scale) {
    return change_layout(lowering_, by_scale, lowering_.layout_of(op_.operands[1]), scales_.layout);
  }

  Value apply(Opcode code, Value vector, std::uint32_t word) {
    return lowering_.apply(code, vector, static_cast<std::int32_t>(word));
  }

  Value words_like(Value vector, std::uint32_t word) {
    return lowering_.constant(lowering_.type(vector), static_cast<std::int32_t>(word));
  }

  Value permute(Value low, Value high, Value selectors) {
    return lowering_.value(Opcode::permute_bytes, lowering_.type(low), {low, high, selectors});
  }

  /// On any GPU, by way of f32.
  Value by_element() {
    Value values = lowering_.pick({lowering_.convert(codes(), packed_ ? DType::i32 : DType::f32)}, codes_.register_for);
    if (packed_) {
      Integers shifts;
      for (int at = 0; at < length(codes_.register_for); ++at) {
        shifts.push_back(std::int64_t{4} * (result_.layout->registers.at(at)[1] % 2));
      }
      const ThreadPoint own = lowering_.thread_point(*result_.layout);
      const Value shift = lowering_.apply(
          Opcode::bit_xor, {lowering_.value(Opcode::constant, lowering_.type(values), {}, {{"values", shifts}}),
                            lowering_.splat((own.at[1] & (own.bits[1] & 1)) * 4, length(shifts))});
      values = decode_e2m1(lowering_, lowering_.apply(Opcode::shift_right, {values, shift}));
    }
    const ScaleFactors factors = decode_e8m0(lowering_, spread(scales()));
    for (const Value factor : {factors.half_or_one, factors.power}) {
      values = lowering_.apply(Opcode::multiply, {values, lowering_.pick({factor}, scales_.register_for)});
    }
    return lowering_.convert(values, result_.element);
  }

  /// A byte becomes two bf16. With its bits at the foot of the exponent, a code reads as 2^-126 of its value.
  Value by_pair() {
    std::vector<int> byte_of;
    std::vector<int> scale_of;
    for (int at = 0; at < length(codes_.register_for); at += 2) {
      byte_of.push_back(codes_.register_for[at]);
      scale_of.push_back(scales_.register_for[at]);
    }
    const Value bytes = lowering_.pick({lowering_.convert(codes(), DType::i32)}, byte_of);
    const Value apart = apply(Opcode::bit_and, apply(Opcode::multiply, bytes, 0x1001), 0x000F000F);
    const Value tiny = apply(Opcode::bit_and, apply(Opcode::multiply, apart, 0x1040), 0x81C081C0);
    const Value values = lowering_.apply(Opcode::multiply, bitcast(lowering_, tiny, DType::bf16), 0x1p126);

    // A scale is the exponent of a bf16, but 0 stands for a subnormal and 255 for a NaN.
    const Value power = apply(Opcode::maximum, apply(Opcode::multiply, scales(), 0x00800080), 0x00400040);
    const Value twice = spread(
        lowering_.apply(Opcode::select, {apply(Opcode::equal, scales(), 255), words_like(power, 0x7FC07FC0), power}));
    return lowering_.apply(Opcode::multiply,
                           {values, bitcast(lowering_, lowering_.pick({twice}, scale_of), DType::bf16)});
  }

  /// Two bytes of one block become four e5m2, which are also the high bytes of f16. Their codes choose among the eight
  /// bytes of a table, to whose exponents the scale has been added.
  Value by_table() {
    std::multimap<int, int> pairs_by_scale;
    for (int at = 0; at < length(codes_.register_for); at += 2) pairs_by_scale.emplace(scales_.register_for[at], at);
    std::array<std::vector<int>, 2> byte_of;
    std::vector<int> scale_of;
    std::vector<int> pair_at(pairs_by_scale.size());
    int pairs = 0;
    for (const auto& [scale, first] : pairs_by_scale) {
      byte_of.at(pairs % 2).push_back(codes_.register_for[first]);
      if (pairs % 2 == 0) scale_of.push_back(scale);
      pair_at[first / 2] = pairs++;
    }
    const Value bytes = lowering_.convert(codes(), DType::i32);
    const Value four = lowering_.apply(
        Opcode::bit_or,
        {lowering_.pick({bytes}, byte_of[0]), apply(Opcode::shift_left, lowering_.pick({bytes}, byte_of[1]), 8)});

    const Value scale = spread(scales());
    const auto table = [&](std::uint32_t unscaled, std::uint32_t doubling) {
      const Value words = lowering_.apply(
          Opcode::multiply_add, {scale, words_like(scale, doubling), words_like(scale, unscaled - 127 * doubling)});
      return lowering_.pick({words}, scale_of);
    };
    // -0, -0.5, -1 and -1.5; -2, -3, -4 and -6.
    const Value negative =
        permute(table(0xBEBCB880, 0x04040400), table(0xC6C4C2C0, 0x04040404), apply(Opcode::bit_and, four, 0x7777));
    // As a selector, a negative code gives its byte's top bit, here 0. The others take away twice 0x40: the sign.
    // The assembler would load a constant anew for each use, so this one has a part that it cannot know to be 0.
    const Value unknown = lowering_.index(lowering_.element(scale, 0)) >> 8;
    const Value quarters = lowering_.splat(lowering_.index(unknown) + 0x40404040, lowering_.type(four).count());
    const Value words = lowering_.apply(Opcode::multiply_add, {permute(quarters, quarters, four),
                                                               lowering_.constant(lowering_.type(four), -2), negative});

    if (result_.element == DType::f16) {
      const Value zeros = words_like(words, 0);
      const Values halves{permute(words, zeros, words_like(words, 0x1404)),
                          permute(words, zeros, words_like(words, 0x3424))};
      for (int& pair : pair_at) pair = pair % 2 * (pairs / 2) + pair / 2;
      return bitcast(lowering_, lowering_.pick(halves, pair_at), DType::f16);
    }
    std::vector<int> places;
    for (const int pair : pair_at) places.insert(places.end(), {2 * pair, 2 * pair + 1});
    return lowering_.pick({bitcast(lowering_, words, DType::e5m2)}, places);
  }

  Lowering& lowering_;
  const Op& op_;
  const Type& result_;
  bool packed_;
  Source codes_;
  Source scales_;
};

}  // namespace

Value lower_unpack(Lowering& lowering, const Op& op) { return Unpacker(lowering, op).run(); }

}  // namespace warpkiln::passes::lanes
