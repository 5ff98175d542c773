#include "passes/cpu/vectorise/unpack.h"

#include "passes/decode.h"
#include "support/integers.h"

namespace warpkiln::passes::cpu {
namespace {

using ir::Opcode;
using ir::Value;

constexpr int codes_in_word = 8;

/// Lane i has code `first + i` of the block in its low four bits, and other codes above them.
Value spread_codes(Loops& loops, Value buffer, const Index& block_start, int first, bool interleaved) {
  const auto read_bytes = [&](const Index& start, DType whole) {
    const ir::Type type = ir::vector_type(DType::u8, numeric::bytes(whole));
    const Value bytes = loops.value(Opcode::read, type, {buffer, start.value(loops)});
    return loops.value(Opcode::bitcast, ir::scalar_type(whole), {bytes});
  };
  const int lanes = loops.lanes();
  const Index start = block_start + first / codes_in_word * 4;
  Value words;
  if (interleaved) {
    const ir::Type pairs = ir::vector_type(DType::i64, lanes / 2);
    words = bitcast(loops, loops.value(Opcode::broadcast, pairs, {read_bytes(start, DType::i64)}), DType::i32);
  } else {
    ir::Values each;
    for (int word = 0; word < divide_up(lanes, codes_in_word); ++word) {
      each.push_back(loops.splat(read_bytes(start + word * 4, DType::i32)));
    }
    words = loops.pick(each, [&](int lane) { return lane / codes_in_word * lanes + lane; });
  }
  ir::Integers shifts(lanes);
  for (int lane = 0; lane < lanes; ++lane) shifts[lane] = (interleaved ? lane / 2 : (first + lane) % codes_in_word) * 4;
  return loops.apply(Opcode::shift_right,
                     {words, loops.value(Opcode::constant, loops.vector(DType::i32), {}, {{"values", shifts}})});
}

/// A vector of 16 holds the scaled value of every code, and one of 8 those of the positive codes.
Value scaled_values(Loops& loops, Value codes, Value scale) {
  if (loops.lanes() < 8) return loops.apply(Opcode::multiply, {decode_e2m1(loops, codes), scale});
  const Value table = loops.apply(Opcode::multiply, {decode_e2m1(loops, loops.lane_numbers()), scale});
  const Value found = loops.value(Opcode::look_up, loops.vector(DType::f32), {table, codes});
  if (loops.lanes() >= 16) return found;
  const Value sign = loops.apply(Opcode::shift_left, loops.apply(Opcode::bit_and, codes, 8), 28);
  return bitcast(loops, loops.apply(Opcode::bit_xor, {bitcast(loops, found, DType::i32), sign}), DType::f32);
}

}  // namespace

ScaledCodes::ScaledCodes(Loops& loops, const StoredTile& codes, const VectorAt& scales, const ir::Type& result)
    : loops_(&loops),
      codes_(codes),
      factors_(loops.allocate(ir::tile_type(DType::f32, result.shape[0], result.shape[1] / ir::scale_block))),
      packed_(codes.columns != result.shape[1]) {
  loops.fill(factors_, [&](const Index& row, const Index& column) {
    const ScaleFactors decoded = decode_e8m0(loops, scales(row, column));
    // Not by multiplying: a subnormal product is slow, and the lanes past the end of a row would all have one.
    const Value halved = loops.apply(Opcode::less, decoded.half_or_one, 1);
    return loops.apply(Opcode::select, {halved, loops.constant(loops.vector(DType::f32), 0x1p-127), decoded.power});
  });
}

ir::Values ScaledCodes::block(const Index& row, const Index& block, bool interleaved) const {
  Loops& loops = *loops_;
  const Value scale = loops.splat(loops.read_scalar(factors_.buffer, factors_.at(row, block)));
  const Index from = codes_.at(row, block * (codes_.columns / factors_.columns));
  ir::Values vectors;
  for (int first = 0; first < ir::scale_block; first += loops.lanes()) {
    vectors.push_back(packed_
                          ? scaled_values(loops, spread_codes(loops, codes_.buffer, from, first, interleaved), scale)
                          : loops.apply(Opcode::multiply, {loops.read_vector(codes_.buffer, from + first), scale}));
  }
  return vectors;
}

void ScaledCodes::unpack_to(const StoredTile& result) const {
  loops_->repeat(result.rows, [&](const Index& row) {
    loops_->repeat(factors_.columns, [&](const Index& step) {
      const ir::Values vectors = block(row, step, false);
      for (int at = 0; at < length(vectors); ++at) {
        loops_->write(result.buffer, result.at(row, step * ir::scale_block + at * loops_->lanes()), vectors[at]);
      }
    });
  });
}

// Two words of codes spread over 16 lanes with no shuffle if the lanes take them by turns.
ComputedFactor ScaledCodes::as_factor() const {
  const bool interleaved = packed_ && loops_->lanes() == 2 * codes_in_word;
  return {ir::scale_block,
          [*this, interleaved](const Index& step, const Index& column) { return block(column, step, interleaved); },
          [interleaved](int lane) { return interleaved ? lane / 2 + lane % 2 * codes_in_word : lane; }};
}

}  // namespace warpkiln::passes::cpu
