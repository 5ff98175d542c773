#include "passes/vulkan/operands.h"

#include <algorithm>
#include <numeric>

#include "passes/vulkan/slice_copy.h"
#include "support/integers.h"

namespace warpkiln::passes::subgroups {
namespace {

using namespace ir;

DType staged_type(const Lowering& lowering, const Operand& operand, Reader reader) {
  if (reader == Reader::threads) return DType::f32;
  return operand.conversions.empty() ? lowering.source.type(operand.tile).element : operand.conversions.back();
}

/// Padded, so that a column lies in different banks.
int stride_for(int columns, Reader reader) {
  return reader == Reader::threads ? columns | 1 : columns + piece_elements;
}

/// Matrices do not read the buffers that threads do: GLSL gives each a type.
Staged reserve(Fragments& fragments, const Operand& operand, Reader reader, const Shape& shape, int buffer) {
  constexpr std::array<std::string_view, 4> purposes{"elements of a", "elements of b", "pieces of a", "pieces of b"};
  const bool in_pieces = reader == Reader::matrices;
  const int stride = stride_for(shape[1], reader);
  const DType element = staged_type(fragments.lowering, operand, reader);
  return {fragments.scratch(purposes.at(operand.side + (in_pieces ? 2 : 0)), element, shape[0] * stride, buffer),
          stride, operand.contracted_axis()};
}

Shape slice_shape(const Lowering& lowering, const Operand& operand, int extent) {
  Shape shape = lowering.source.type(operand.tile).shape;
  shape[operand.contracted_axis()] = extent;
  return shape;
}

}  // namespace

bool only_hands_on(const Kernel& kernel, const Op& op) {
  constexpr std::array codes{Opcode::load, Opcode::transpose, Opcode::in_registers, Opcode::convert, Opcode::round_to};
  return std::find(codes.begin(), codes.end(), op.code) != codes.end() && kernel.type(op.result()).is_tile();
}

Operand trace_operand(const Kernel& kernel, const std::vector<const Op*>& definitions, Value value, int side) {
  const Op* op = definitions[value.id];
  const Operand held{.side = side, .tile = value};
  if (op == nullptr || !only_hands_on(kernel, *op)) return held;
  if (op->code == Opcode::load) return {.side = side, .tile = value, .load = op};
  Operand source = trace_operand(kernel, definitions, op->operands[0], side);
  source.transposed ^= op->code == Opcode::transpose;
  if (!is_elementwise(op->code)) return source;
  if (source.load == nullptr) return held;
  source.conversions.push_back(kernel.type(value).element);
  return source;
}

int slice_that_fits(const Lowering& lowering, const Operand& operand, Reader reader, int step, const Room& room) {
  const int contraction = lowering.source.type(operand.tile).shape[operand.contracted_axis()];
  const int least = std::lcm(step, piece_elements);  // A slice starts where an aligned read can.
  if (operand.load == nullptr || contraction % least != 0) return contraction;
  const int most = target::staging_bytes(*lowering.target.vulkan, operand.side) * room.percent / 100 /
                   numeric::bytes(staged_type(lowering, operand, reader));
  for (int extent = contraction; extent > least; extent -= least) {
    const Shape shape = slice_shape(lowering, operand, extent);
    if (contraction % extent == 0 && shape[0] * stride_for(shape[1], reader) <= most) return extent;
  }
  return least;
}

Staged stage_tile(Fragments& fragments, const Operand& operand, Reader reader) {
  Lowering& lowering = fragments.lowering;
  const Shape& shape = lowering.source.type(operand.tile).shape;
  const Staged staged = reserve(fragments, operand, reader, shape, 0);
  const Value vector = lowering.convert(lowering[operand.tile], lowering.type(staged.buffer).element);
  const auto write = [&](const Place& place, Value elements) {
    lowering.effect(Opcode::write, {staged.buffer, place.row * staged.stride + place.column, elements});
  };
  if (reader == Reader::matrices) {
    fragments.write_pairs(shape, vector, write);
  } else {
    fragments.write_each(shape, vector, write);
  }
  return staged;
}

Staged stage_slice(Fragments& fragments, const Operand& operand, Reader reader, Index first, int extent, int buffer) {
  Lowering& lowering = fragments.lowering;
  const Shape shape = slice_shape(lowering, operand, extent);
  const Staged staged = reserve(fragments, operand, reader, shape, buffer);
  copy_slice(lowering, operand, reader, shape, first, staged);
  return staged;
}

}  // namespace warpkiln::passes::subgroups
