#include "passes/cpu/vectorise/tiles.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "numeric/element.h"
#include "passes/cpu/vectorise/transfer.h"
#include "passes/gather.h"
#include "support/integers.h"

namespace warpkiln::passes::cpu {

using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

bool Tiles::lies_in(Value tile, Value buffer) const {
  return stored_.contains(tile) && stored_.at(tile).buffer == buffer;
}

StoredTile Tiles::place(const Op& op, Value result, const std::set<Value>& candidates) {
  const ir::Type& wanted = loops_.type(result);
  for (const Value candidate : candidates) {
    if (!stored_.contains(candidate) || plan_.outlives(candidate, op)) continue;
    const ir::Type& offered = loops_.type(candidate);
    const StoredTile tile = stored_.at(candidate);
    const auto has_taken_it = [&](Value other) { return lies_in(other, tile.buffer); };
    if (offered.shape == wanted.shape && held_as(offered.element) == held_as(wanted.element) &&
        std::none_of(op.results.begin(), op.results.end(), has_taken_it)) {
      return stored_[result] = tile;
    }
  }
  return stored_[result] = loops_.allocate(wanted);
}

Value Tiles::vector_at(Value tile, const Index& row, const Index& column) {
  const Op* fused = plan_.fused(tile);
  return fused != nullptr ? evaluate(*fused, row, column) : loops_.reader(stored_.at(tile))(row, column);
}

VectorAt Tiles::reader(Value tile) {
  return [this, tile](const Index& row, const Index& column) { return vector_at(tile, row, column); };
}

Value Tiles::constant(const Op& op) {
  const DType element = loops_.type(op.result()).element;
  const ir::Type vector = loops_.vector(held_as(element));
  if (vector.element == element) return loops_.value(Opcode::constant, vector, {}, op.attributes);
  return loops_.constant(vector, numeric::round_to(op.attributes.real("value"), element));
}

Value Tiles::broadcast(Value source, const Index& row, const Index& column) {
  const ir::Type& type = loops_.type(source);
  if (type.is_scalar()) return loops_.splat(loops_.convert(source, held_as(type.element)));
  const Index source_row = type.shape[0] == 1 ? 0 : row;
  if (type.shape[1] != 1) return vector_at(source, source_row, column);
  if (plan_.fused(source) != nullptr) return loops_.pick({vector_at(source, source_row, 0)}, [](int) { return 0; });
  const StoredTile& tile = stored_.at(source);
  return loops_.splat(loops_.read_scalar(tile.buffer, tile.at(source_row, 0)));
}

Value Tiles::evaluate(const Op& op, const Index& row, const Index& column) {
  if (op.code == Opcode::constant) return constant(op);
  if (op.code == Opcode::broadcast) return broadcast(op.operands[0], row, column);
  if (op.code == Opcode::iota) {
    const bool rows = op.attributes.count("axis") == 0;
    const Value first = loops_.splat((rows ? row : column).value(loops_, DType::i32));
    return rows ? first : loops_.apply(Opcode::add, {first, loops_.lane_numbers()});
  }

  Values operands;
  for (const Value operand : op.operands) {
    if (loops_.type(operand).is_tile()) operands.push_back(vector_at(operand, row, column));
  }
  const DType element = loops_.type(op.result()).element;
  if (op.code == Opcode::gather)
    return loops_.convert(gather_by_lane(loops_, op.operands[0], operands), held_as(element));
  if (op.code == Opcode::in_registers || op.code == Opcode::convert) {
    return loops_.convert(operands[0], held_as(element));
  }
  if (op.code == Opcode::round_to) {
    return loops_.convert(loops_.value(op.code, loops_.vector(element), operands), held_as(element));
  }
  return loops_.apply(op.code, std::move(operands));
}

StoredTile Tiles::copy(Value tile) {
  const StoredTile fresh = loops_.allocate(loops_.type(tile));
  loops_.fill(fresh, reader(tile));
  return fresh;
}

StoredTile Tiles::in_memory(Value tile) {
  const Op* fused = plan_.fused(tile);
  if (fused == nullptr) return stored_.at(tile);
  if (fused->code == Opcode::in_registers) return in_memory(fused->operands[0]);
  return fused->code == Opcode::transpose ? in_memory(fused->operands[0]).transposed() : copy(tile);
}

StoredTile Tiles::row_major(Value tile) {
  const StoredTile found = in_memory(tile);
  if (!found.column_major) return found;
  const StoredTile fresh = loops_.allocate(loops_.type(tile));
  transpose(loops_, found.transposed(), fresh);
  return fresh;
}

void Tiles::assign(const Values& targets, std::span<const Value> values) {
  const auto is_read_by_another = [&](int index, Value buffer) {
    Values others(values.begin(), values.end());
    others.erase(others.begin() + index);
    const std::set<Value> read = plan_.reads(others);
    return std::any_of(read.begin(), read.end(), [&](Value tile) { return lies_in(tile, buffer); });
  };

  std::vector<std::pair<StoredTile, StoredTile>> saved;
  for (int index = 0; index < length(targets); ++index) {
    if (!loops_.type(targets[index]).is_tile()) continue;
    const StoredTile target = stored_.at(targets[index]);
    if (lies_in(values[index], target.buffer)) continue;
    if (is_read_by_another(index, target.buffer)) {
      saved.emplace_back(target, copy(values[index]));
    } else {
      loops_.fill(target, reader(values[index]));
    }
  }
  for (const auto& [target, source] : saved) loops_.fill(target, loops_.reader(source));
}

}  // namespace warpkiln::passes::cpu
