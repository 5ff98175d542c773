#include "lang/memory.h"

#include <algorithm>

#include "lang/recording.h"
#include "support/error.h"

namespace warpkiln::lang {
namespace {

using ir::Opcode;

ir::Values place(const GlobalTensor& tensor, const std::vector<Value>& at) {
  const std::size_t rank = builder().type(tensor.memory).shape.size();
  require(at.size() == rank, "a tensor with {} axes needs as many coordinates, but got {}", rank, at.size());
  ir::Values operands{tensor.memory};
  for (const Value& coordinate : at) operands.push_back(coordinate.ir());
  return operands;
}

std::vector<ir::Block> finder_of(const Place& place) {
  if (!place.find_row) return {};
  const std::vector<ir::Type> arguments(place.start.size() - 1, ir::scalar_type(DType::i32));
  return {builder().region(arguments, [&](const ir::Values& row) {
    ir::Values found;
    for (const Value& coordinate : place.find_row(Coordinates(row.begin(), row.end())))
      found.push_back(coordinate.ir());
    return found;
  })};
}

}  // namespace

Value GlobalTensor::size(int axis) const {
  return Value(builder().value(Opcode::size, ir::scalar_type(DType::i32), {memory}, {{"axis", axis}}));
}

Value GlobalTensor::stride(int axis) const {
  return Value(builder().value(Opcode::stride, ir::scalar_type(DType::i64), {memory}, {{"axis", axis}}));
}

DType GlobalTensor::dtype() const { return builder().type(memory).element; }

Ring ring(int depth) {
  require(depth >= 1, "a ring's depth must be at least 1, but is {}", depth);
  return {builder().value(Opcode::ring, {ir::Kind::ring}, {}, {{"depth", depth}})};
}

Value load(const GlobalTensor& tensor, const Place& at, int rows, int columns, Ring through) {
  ir::Values operands = place(tensor, at.start);
  if (through.slots) operands.push_back(through.slots);
  const ir::Type tile = ir::tile_type(tensor.dtype(), rows, columns);
  return Value(builder().values(Opcode::load, {tile}, operands, {}, finder_of(at))[0]);
}

Value gather(const GlobalTensor& tensor, std::vector<Value> indices) {
  ir::Type result = ir::scalar_type(tensor.dtype());
  for (const Value& index : indices) {
    require(index.dtype() == DType::i32, "gather needs i32 indices, but got {}", numeric::name(index.dtype()));
    if (!index.type().is_tile()) continue;
    result.shape.resize(2);
    result.shape = {std::max(result.shape[0], index.rows()), std::max(result.shape[1], index.columns())};
  }
  if (result.is_tile()) {
    for (Value& index : indices) index = broadcast(index, result.shape[0], result.shape[1]);
  }
  return Value(builder().value(Opcode::gather, result, place(tensor, indices)));
}

void store(const GlobalTensor& tensor, const Place& at, const Value& tile, Route route) {
  ir::Values operands = place(tensor, at.start);
  operands.push_back(convert(tile, tensor.dtype()).ir());
  const ir::Attributes attributes = route == Route::staged ? ir::Attributes{{"staged", 1}} : ir::Attributes{};
  builder().values(Opcode::store, {}, operands, attributes, finder_of(at));
}

Buffer local(int count) { return {builder().value(Opcode::local, ir::buffer_type(DType::i32, count))}; }

void sync() { builder().effect(Opcode::sync); }

Value read(const Buffer& buffer, const Value& index) {
  const DType dtype = builder().type(buffer.memory).element;
  return Value(builder().value(Opcode::read, ir::scalar_type(dtype), {buffer.memory, index.ir()}));
}

void write(const Buffer& buffer, const Value& index, const Value& value) {
  builder().effect(Opcode::write, {buffer.memory, index.ir(), value.ir()});
}

Value atomic_add(const Buffer& buffer, const Value& index, const Value& value, Order order) {
  const ir::Attributes attributes = order == Order::relaxed ? ir::Attributes{{"relaxed", 1}} : ir::Attributes{};
  return Value(builder().value(Opcode::atomic_add, value.type(), {buffer.memory, index.ir(), value.ir()}, attributes));
}

void atomic_maximum(const Buffer& buffer, const Value& index, const Value& value) {
  builder().effect(Opcode::atomic_maximum, {buffer.memory, index.ir(), value.ir()});
}

}  // namespace warpkiln::lang
