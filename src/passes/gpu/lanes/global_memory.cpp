#include "passes/gpu/lanes/global_memory.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "passes/finder.h"
#include "passes/gather.h"
#include "passes/gpu/lanes/registers.h"
#include "passes/gpu/lanes/shared_memory.h"
#include "passes/queries.h"
#include "passes/scatter.h"
#include "support/integers.h"
#include "target/fragments.h"

namespace warpkiln::passes::lanes {

using namespace ir;
using layout::Layout;

namespace {

/// Writes an accumulator of f32 to panels of 128 bytes. Their swizzle puts the 32 bytes that a quad holds of one row in
/// the same banks as those of the next row, so odd rows write the other half of the panel first.
void write_crosswise(Lowering& lowering, const SharedTile& tile, Value vector, const Layout& layout) {
  constexpr int half = 16;
  const ThreadPoint own = lowering.thread_point(layout);
  const Index odd = own.at[0] & 1;
  const auto cursor_in = [&](Index side) {
    return SharedCursor(tile, {{own.at[0], own.at[1] + side * half}, {own.bits[0], own.bits[1] | half}});
  };
  const std::array cursors{cursor_in(odd), cursor_in(odd ^ 1)};
  const Value crosses = lowering.splat(odd.is(1), 2);
  const std::map<layout::Point, int> registers = registers_by_element(layout);
  for (int first = 0; first < layout.registers.size(); first += 2) {
    const auto [row, column] = layout.registers.at(first);
    const Value opposite = lowering.slice(vector, registers.at({row, column ^ half}), 2);
    const Value pair = lowering.apply(Opcode::select, {crosses, opposite, lowering.slice(vector, first, 2)});
    lowering.effect(Opcode::write, {tile.buffer, cursors.at(column / half % 2).at({row, column & ~half}), pair});
  }
}

}  // namespace

Window::Window(Lowering& lowering, const Op& op)
    : lowering_(lowering), tensor_(lowering[op.operands[0]]), finder_(has_finder(op) ? op.regions.data() : nullptr) {
  const int rank = length(lowering.type(tensor_).shape);
  for (int axis = 0; axis < rank; ++axis) start_.push_back(lowering.index(lowering[op.operands[1 + axis]]));
  plane_ = first_element();
  for (int axis = 0; axis + 2 < rank; ++axis) plane_ = advance(plane_, axis, start_[axis]);
}

Window::Element Window::first_element() const {
  return {lowering_.index(0).wide(), lowering_.index(lowering_.integer(1, DType::boolean))};
}

Window::Element Window::advance(const Element& from, int axis, Index coordinate) const {
  const Value size = lowering_.value(Opcode::size, scalar_type(DType::i32), {tensor_}, {{"axis", axis}});
  Index distance = coordinate.wide();
  if (axis + 1 < length(start_) || lowering_.type(tensor_).alignment == 0) {
    distance = distance * lowering_.value(Opcode::stride, scalar_type(DType::i64), {tensor_}, {{"axis", axis}});
  }
  return {from.index + distance, from.inside & coordinate.within(size)};
}

Window::Element Window::row(Index row) const {
  const int axis = length(start_) - 2;
  if (finder_ == nullptr) return advance(plane_, axis, start_[axis] + row);
  Values named(start_.begin(), start_.end() - 2);
  named.push_back(start_[axis] + row);
  const Values found =
      find_row(lowering_, lowering_.source, *finder_, named, [&](Value old) { return lowering_[old]; });
  Element start = first_element();
  for (int at = 0; at <= axis; ++at) start = advance(start, at, lowering_.index(found[at]));
  return start;
}

Window::Element Window::element(const Element& row, Index column) const {
  return advance(row, length(start_) - 1, start_.back() + column);
}

Value Window::read(const Element& first, int count) const {
  const Type type = vector_type(lowering_.type(tensor_).element, count);
  return lowering_.if_else(
      first.inside,
      [&] {
        return Values{lowering_.value(Opcode::read, type, {tensor_, first.index})};
      },
      [&] { return Values{lowering_.constant(type, 0)}; })[0];
}

Values Window::coordinates(Index row_distance, int column_distance) const {
  Values found(start_.begin(), start_.end() - 2);
  found.push_back(start_[start_.size() - 2] + row_distance);
  found.push_back(start_.back() + column_distance);
  return found;
}

int Window::run(int wanted) const {
  const Type& type = lowering_.type(tensor_);
  if (type.alignment == 0) return 1;
  // A byte has a register to itself, and one access fills at most four.
  const int bytes = numeric::bytes(type.element);
  return std::gcd(std::gcd(wanted, type.alignment), bytes == 1 ? 4 : lowering_.target.vector_bytes / bytes);
}

Value load_in_layout(Lowering& lowering, const Op& op, const Layout& layout) {
  const Window window(lowering, op);
  const ThreadPoint point = lowering.thread_point(layout);
  const int run = window.run(layout::run_length(layout));
  std::map<int, Window::Element> rows;
  Values parts;
  for (int first = 0; first < layout.registers.size(); first += run) {
    const auto [row, column] = layout.registers.at(first);
    if (!rows.contains(row)) rows[row] = window.row(point.at[0] + row);
    parts.push_back(window.read(window.element(rows[row], point.at[1] + column), run));
  }
  return lowering.concatenate(parts);
}

void lower_store(Lowering& lowering, const Op& op) {
  const Layout& layout = lowering.layout_of(op.operands.back());
  const Window window(lowering, op);
  const ThreadPoint point = lowering.thread_point(layout);
  const int run = window.run(layout::run_length(layout));
  std::map<int, std::vector<int>> runs_by_row;
  for (int first = 0; first < layout.registers.size(); first += run)
    runs_by_row[layout.registers.at(first)[0]].push_back(first);

  for (const auto& runs : runs_by_row) {
    const Window::Element row = window.row(point.at[0] + runs.first);
    lowering.if_then(row.inside & lowering.holds_first_copy(layout), [&] {
      for (const int first : runs.second) {
        const Index always = lowering.index(lowering.integer(1, DType::boolean));
        const Window::Element place = window.element({row.index, always}, point.at[1] + layout.registers.at(first)[1]);
        const Value part = lowering.slice(lowering[op.operands.back()], first, run);
        lowering.if_then(place.inside, [&] { lowering.effect(Opcode::write, {window.tensor(), place.index, part}); });
      }
    });
  }
}

Value lower_gather(Lowering& lowering, const Op& op) {
  const Values operands = lowering[op.operands];
  return gather_by_lane(lowering, operands[0], std::span(operands).subspan(1));
}

void lower_scatter(Lowering& lowering, const Op& op) {
  const Layout& layout = lowering.layout_of(op.operands[1]);
  lowering.if_then(lowering.holds_first_copy(layout), [&] {
    for (int at = 0; at < layout.registers.size(); ++at) scatter_register(lowering, op, at);
  });
}

void scatter_register(Lowering& lowering, const Op& op, int position) {
  const Values operands = lowering[op.operands];
  const Value index = lowering.element(operands[1], position);
  scatter_element(lowering, op.code, operands[0], index, lowering.element(operands[2], position));
}

void StagedStores::store_turned(const Op& op) {
  Lowering& lowering = lowering_;
  const Value tile = op.operands.back();
  const Type& type = lowering.source.type(tile);
  const Layout staging = layout::transpose(target::shared_layout(type));
  const Value buffer = lowering.allocate_shared(type.element, type.count(), swizzle_alignment_bytes);
  has_stored_ = true;

  const Index group = lowering.team.warp / target::warps_in_group;
  const auto meet_group = [&] {
    lowering.effect(Opcode::sync_threads, {group + int{first_group}},
                    {{"threads", target::warps_in_group * lowering.target.lanes}});
  };
  if (op.attributes.count("turned") == 0) {
    drain();
    meet_group();
  }
  write_shared(lowering, {buffer, lowering.index(0), {}, &staging}, lowering[tile], layout::transpose(*type.layout));
  lowering.effect(Opcode::fence_proxy);
  meet_group();

  const Window window(lowering, op);
  const layout::Point box{type.shape[0], target::panel_bytes(type) / numeric::bytes(type.element)};
  Values operands{lowering.tensor_map(window.tensor(), box, target::panel_bytes(type)), buffer,
                  group * (box[0] * box[1])};
  for (const Value coordinate : window.coordinates(lowering.index(0), 0)) operands.push_back(coordinate);
  operands.back() = group * box[1] + operands.back();
  lowering.if_then((lowering.team.warp % target::warps_in_group).is(0), [&] {
    lowering.in_one_lane([&] {
      lowering.effect(Opcode::tensor_store, operands);
      lowering.effect(Opcode::tensor_store_commit);
    });
  });
}

void StagedStores::store(const Op& op) {
  if (op.attributes.has("turned")) return store_turned(op);
  has_stored_ = true;
  const Type& whole = lowering_.source.type(op.operands.back());
  const int wanted = lowering_.source.attributes.count_or("staged_columns", whole.shape[1]);
  const layout::Point extents{whole.shape[0], whole.shape[1] % wanted == 0 ? wanted : whole.shape[1]};
  const Layout held = extents == whole.extents() ? *whole.layout : layout::fold(*whole.layout, extents);
  std::map<layout::Point, int> register_of;
  for (int at = 0; at < whole.layout->registers.size(); ++at) register_of.emplace(whole.layout->registers.at(at), at);

  for (int first = 0; first < whole.shape[1]; first += extents[1]) {
    // Sums may land in any order, and pieces lie apart, so they wait only for the buffer.
    if (op.attributes.has("adds") || first > 0) {
      lowering_.effect(Opcode::tensor_store_wait, {}, {{"in_flight", 0}, {"reads_only", 1}});
    } else {
      drain();
    }
    std::vector<int> registers;
    for (int at = 0; at < held.registers.size(); ++at) {
      const auto [row, column] = held.registers.at(at);
      registers.push_back(register_of.at({row, first + column}));
    }
    const Value vector = lowering_[op.operands.back()];
    store_piece(op, extents == whole.extents() ? vector : lowering_.pick({vector}, registers), held, first);
  }
}

void StagedStores::store_piece(const Op& op, Value vector, const Layout& held, int first_column) {
  Lowering& lowering = lowering_;
  const auto [rows, columns] = layout::shape(held);
  const Type type = tile_type(lowering.type(vector).element, rows, columns);
  const Layout staging = target::shared_layout(type);
  Value& buffer = buffers_[{type.element, type.shape}];
  if (!buffer) buffer = lowering.allocate_shared(type.element, layout::footprint(staging), swizzle_alignment_bytes);
  const SharedTile tile{buffer, lowering.index(0), {}, &staging};

  lowering.effect(Opcode::sync_warp);
  const bool crosswise = numeric::bytes(type.element) == 4 && target::panel_bytes(type) == 128;
  (crosswise ? write_crosswise : write_shared)(lowering, tile, vector, held);
  lowering.effect(Opcode::fence_proxy);
  lowering.effect(Opcode::sync_warp);

  const Window window(lowering, op);
  const layout::Point box{target::fragment_extent, target::panel_bytes(type) / numeric::bytes(type.element)};
  const Value map = lowering.tensor_map(window.tensor(), box, target::panel_bytes(type));
  const ThreadPoint strip = lowering.thread_point({.warps = held.warps});
  const SharedCursor cursor(tile, strip);
  const Attributes attributes = op.attributes.has("adds") ? Attributes{{"adds", 1}} : Attributes{};
  lowering.in_one_lane([&] {
    for (int row = 0; row < rows; row += box[0] * lowering.team.warps) {
      for (int column = 0; column < columns; column += box[1]) {
        Values operands{map, buffer, cursor.at({row, column})};
        for (const Value coordinate : window.coordinates(strip.at[0] + row, first_column + column))
          operands.push_back(coordinate);
        lowering.effect(Opcode::tensor_store, operands, attributes);
      }
    }
    lowering.effect(Opcode::tensor_store_commit);
  });
}

// This waits for the writes too, not only the reads: two stores to one place then land in order.
void StagedStores::drain() {
  if (has_stored_) lowering_.effect(Opcode::tensor_store_wait, {}, {{"in_flight", 0}});
}

}  // namespace warpkiln::passes::lanes
