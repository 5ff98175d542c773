#include "passes/cpu/vectorise/loops.h"

#include <cstdint>
#include <limits>
#include <numeric>

#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::passes::cpu {

using ir::Opcode;
using ir::Value;
using ir::Values;

DType held_as(DType element) { return numeric::is_float(element) && element != DType::f64 ? DType::f32 : element; }

void Loops::repeat(int count, const Step& step) {
  repeat(count, {}, [&](const Index& index, const Values&) {
    step(index);
    return Values{};
  });
}

Values Loops::repeat(int count, const Values& initial, const CarryingStep& step) {
  if (count <= 1) return count == 1 ? step(0, initial) : initial;
  const Value begin = integer(0);
  return for_range(begin, integer(count), initial, [&](Value index, const Values& carried) {
    return step({*this, index}, carried);
  });
}

void Loops::between(const Index& begin, const Index& end, const Step& step) {
  const Value first = begin.value(*this, DType::i32);
  for_range(first, end.value(*this, DType::i32), {}, [&](Value index, const Values&) {
    step({*this, index});
    return Values{};
  });
}

void Loops::in_blocks(int extent, int size, const std::function<void(const Index&, int)>& block) {
  const int rest = extent % size;
  repeat(extent / size, [&](const Index& index) { block(index * size, size); });
  if (rest != 0) block(extent - rest, rest);
}

Value Loops::splat(Value scalar) { return value(Opcode::broadcast, vector(type(scalar).element), {scalar}); }

Value Loops::lane_numbers() {
  ir::Integers numbers(lanes());
  std::iota(numbers.begin(), numbers.end(), 0);
  return value(Opcode::constant, vector(DType::i32), {}, {{"values", numbers}});
}

Value Loops::pick(const Values& operands, const std::function<int(int)>& index) {
  ir::Integers indices;
  for (int lane = 0; lane < lanes(); ++lane) indices.push_back(index(lane));
  return value(Opcode::pick, type(operands[0]), operands, {{"indices", indices}});
}

Value Loops::read_scalar(Value memory, const Index& index) {
  return value(Opcode::read, ir::scalar_type(type(memory).element), {memory, index.value(*this)});
}

Value Loops::read_vector(Value memory, const Index& index) {
  return value(Opcode::read, vector(type(memory).element), {memory, index.value(*this)});
}

Value Loops::hold_vector(Value memory, const Index& index) {
  return value(Opcode::read, vector(DType::f32), {memory, index.value(*this)}, {{"held", 1}});
}

void Loops::write(Value memory, const Index& index, Value data) {
  effect(Opcode::write, {memory, index.value(*this), data});
}

Value Loops::allocate(DType element, int count) {
  return value(Opcode::allocate, ir::buffer_type(element, count), {}, {{"space", "private"}});
}

StoredTile Loops::allocate(const ir::Type& tile) {
  // Rows that lie a multiple of 512 bytes apart would crowd a strip of the tile into a few sets of the cache.
  constexpr int crowded_pitch = 128;
  constexpr int cache_line = 16;
  const int rows = tile.shape[0];
  int pitch = round_up(tile.shape[1], lanes());
  if (pitch % crowded_pitch == 0) pitch += cache_line;
  const std::int64_t count = std::int64_t{rows} * pitch + lanes();
  require(count <= std::numeric_limits<int>::max(), "a tile of {} x {} is too large", rows, tile.shape[1]);
  return {allocate(held_as(tile.element), static_cast<int>(count)), rows, tile.shape[1], pitch};
}

void Loops::fill(const StoredTile& tile, const VectorAt& vector_at) {
  repeat(tile.rows, [&](const Index& row) {
    repeat(divide_up(tile.columns, lanes()), [&](const Index& step) {
      const Index column = step * lanes();
      const Value data = vector_at(row, column);
      write(tile.buffer, tile.at(row, column), data);
    });
  });
}

void Loops::fill_with_zeros(const StoredTile& tile) {
  fill(tile, [&](const Index&, const Index&) { return constant(vector(type(tile.buffer).element), 0); });
}

VectorAt Loops::reader(const StoredTile& tile) {
  return [this, tile](const Index& row, const Index& column) { return read_vector(tile.buffer, tile.at(row, column)); };
}

}  // namespace warpkiln::passes::cpu
