#include "lang/memory.h"

#include <algorithm>

#include "lang/early_start.h"
#include "lang/recording.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::lang {
namespace {

using ir::Opcode;

ir::Values place(const GlobalTensor& tensor, const std::vector<Value>& at) {
  const std::size_t rank = type_of(tensor).shape.size();
  require(at.size() == rank, "a tensor with {} axes needs as many coordinates, but got {}", rank, at.size());
  ir::Values operands{in_ir(tensor)};
  for (const Value& coordinate : at) operands.push_back(in_ir(coordinate));
  return operands;
}

std::vector<ir::Block> finder_of(const Place& place, const Call& call) {
  if (!place.find_row) return {};
  const std::vector<ir::Type> arguments(place.start.size() - 1, ir::scalar_type(DType::i32));
  return {builder().region(arguments, [&](const ir::Values& row) {
    Coordinates found;
    for (const ir::Value coordinate : row) found.push_back(from_ir(coordinate));
    call.call_back([&] { found = place.find_row(found); });
    ir::Values yielded;
    for (const Value& coordinate : found) yielded.push_back(in_ir(coordinate));
    return yielded;
  })};
}

Value of_axis(Opcode code, DType dtype, const GlobalTensor& tensor, int axis, const Site& site) {
  const Call call(site);
  const int rank = length(type_of(tensor).shape);
  require(axis >= 0 && axis < rank, "axis must be from 0 to {}, but is {}", rank - 1, axis);
  return from_ir(builder().value(code, ir::scalar_type(dtype), {in_ir(tensor)}, {{"axis", axis}}));
}

}  // namespace

Value GlobalTensor::size(int axis, Site site) const { return of_axis(Opcode::size, DType::i32, *this, axis, site); }
Value stride(const GlobalTensor& tensor, int axis) { return of_axis(Opcode::stride, DType::i64, tensor, axis, {}); }

DType GlobalTensor::dtype(Site site) const {
  const Call call(site);
  return type_of(*this).element;
}

Ring ring(int depth, Site site) {
  const Call call(site);
  require(depth >= 1, "a ring's depth must be at least 1, but is {}", depth);
  return from_ir<Ring>(builder().value(Opcode::ring, {ir::Kind::ring}, {}, {{"depth", depth}}));
}

Ring streaming_ring(int depth) {
  return from_ir<Ring>(builder().value(Opcode::ring, {ir::Kind::ring}, {}, {{"depth", depth}, {"streams", 1}}));
}

Value load(const GlobalTensor& tensor, const Place& at, int rows, int columns, Ring through, Site site) {
  const Call call(site);
  ir::Values operands = place(tensor, at.start);
  if (through.defined()) operands.push_back(in_ir(through));
  const ir::Type tile = ir::tile_type(tensor.dtype(), rows, columns);
  return from_ir(builder().values(Opcode::load, {tile}, operands, {}, finder_of(at, call))[0]);
}

Value gather(const GlobalTensor& tensor, std::vector<Value> indices, Site site) {
  const Call call(site);
  ir::Type result = ir::scalar_type(tensor.dtype());
  for (const Value& index : indices) {
    require(index.dtype() == DType::i32, "gather needs i32 indices, but got {}", numeric::name(index.dtype()));
    if (!index.is_tile()) continue;
    result.shape.resize(2);
    result.shape = {std::max(result.shape[0], index.rows()), std::max(result.shape[1], index.columns())};
  }
  if (result.is_tile()) {
    for (Value& index : indices) index = broadcast(index, result.shape[0], result.shape[1]);
  }
  return from_ir(builder().value(Opcode::gather, result, place(tensor, indices)));
}

void store(const GlobalTensor& tensor, const Place& at, const Value& tile, Route route, Site site) {
  const Call call(site);
  ir::Values operands = place(tensor, at.start);
  operands.push_back(in_ir(convert(tile, tensor.dtype())));
  const ir::Attributes attributes = route == Route::staged ? ir::Attributes{{"staged", 1}} : ir::Attributes{};
  builder().values(Opcode::store, {}, operands, attributes, finder_of(at, call));
}

void accumulate(const GlobalTensor& tensor, const Coordinates& at, const Value& tile) {
  ir::Values operands = place(tensor, at);
  operands.push_back(in_ir(convert(tile, tensor.dtype())));
  builder().effect(Opcode::store, operands, {{"staged", 1}, {"adds", 1}});
}

void prefetch(const GlobalTensor& tensor, const Place& at, int rows, int columns) {
  const Call call({});
  builder().values(Opcode::prefetch, {}, place(tensor, at.start), {{"rows", rows}, {"columns", columns}},
                   finder_of(at, call));
}

Buffer local(int count) { return from_ir<Buffer>(builder().value(Opcode::local, ir::buffer_type(DType::i32, count))); }

void sync() { builder().effect(Opcode::sync); }

Value read(const Buffer& buffer, const Value& index) {
  const DType dtype = type_of(buffer).element;
  return from_ir(builder().value(Opcode::read, ir::scalar_type(dtype), {in_ir(buffer), in_ir(index)}));
}

void write(const Buffer& buffer, const Value& index, const Value& value) {
  builder().effect(Opcode::write, {in_ir(buffer), in_ir(index), in_ir(value)});
}

Value atomic_add(const Buffer& buffer, const Value& index, const Value& value, Order order) {
  const ir::Attributes attributes = order == Order::relaxed ? ir::Attributes{{"relaxed", 1}} : ir::Attributes{};
  return from_ir(
      builder().value(Opcode::atomic_add, type_of(value), {in_ir(buffer), in_ir(index), in_ir(value)}, attributes));
}

void atomic_maximum(const Buffer& buffer, const Value& index, const Value& value) {
  builder().effect(Opcode::atomic_maximum, {in_ir(buffer), in_ir(index), in_ir(value)});
}

}  // namespace warpkiln::lang
