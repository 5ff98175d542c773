#include "passes/cpu/vectorise/unpack.h"

#include "passes/decode.h"
#include "support/integers.h"

namespace warpkiln::passes::cpu {
namespace {

using ir::Opcode;
using ir::Value;

constexpr int codes_in_word = 8;

/// Lane i has code `first + i` of the block in its low four bits, and other codes above them.
Value spread_codes(Loops& loops, Value buffer, const Index& block_start, int first) {
  ir::Values words;
  for (int word = 0; word < divide_up(loops.lanes(), codes_in_word); ++word) {
    const Index start = block_start + (first / codes_in_word + word) * 4;
    const Value bytes = loops.value(Opcode::read, ir::vector_type(DType::u8, 4), {buffer, start.value(loops)});
    words.push_back(loops.splat(loops.value(Opcode::bitcast, ir::scalar_type(DType::i32), {bytes})));
  }
  ir::Integers shifts;
  for (int lane = 0; lane < loops.lanes(); ++lane) shifts.push_back((first + lane) % codes_in_word * 4);
  const Value own_word = loops.pick(words, [&](int lane) { return lane / codes_in_word * loops.lanes() + lane; });
  return loops.apply(Opcode::shift_right,
                     {own_word, loops.value(Opcode::constant, loops.vector(DType::i32), {}, {{"values", shifts}})});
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

void unpack(Loops& loops, const StoredTile& codes, const VectorAt& scales, const StoredTile& result) {
  const int blocks = result.columns / ir::scale_block;
  const StoredTile factors = loops.allocate(ir::tile_type(DType::f32, result.rows, blocks));
  loops.fill(factors, [&](const Index& row, const Index& column) {
    const ScaleFactors decoded = decode_e8m0(loops, scales(row, column));
    // Not by multiplying: a subnormal product is slow, and the lanes past the end of a row would all have one.
    const Value halved = loops.apply(Opcode::less, decoded.half_or_one, 1);
    return loops.apply(Opcode::select, {halved, loops.constant(loops.vector(DType::f32), 0x1p-127), decoded.power});
  });
  const bool packed = codes.columns != result.columns;
  loops.repeat(result.rows, [&](const Index& row) {
    loops.repeat(blocks, [&](const Index& block) {
      const Value scale = loops.splat(loops.read_scalar(factors.buffer, factors.at(row, block)));
      const Index from = codes.at(row, block * (codes.columns / blocks));
      const Index to = result.at(row, block * ir::scale_block);
      for (int first = 0; first < ir::scale_block; first += loops.lanes()) {
        const Value values =
            packed ? scaled_values(loops, spread_codes(loops, codes.buffer, from, first), scale)
                   : loops.apply(Opcode::multiply, {loops.read_vector(codes.buffer, from + first), scale});
        loops.write(result.buffer, to + first, values);
      }
    });
  });
}

}  // namespace warpkiln::passes::cpu
