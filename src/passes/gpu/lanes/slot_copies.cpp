#include "passes/gpu/lanes/slot_copies.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <vector>

#include "passes/gpu/lanes/global_memory.h"
#include "passes/gpu/lanes/registers.h"
#include "passes/gpu/lanes/shared_memory.h"
#include "passes/queries.h"
#include "support/integers.h"
#include "target/fragments.h"

namespace warpkiln::passes::lanes {

using namespace ir;
using layout::Layout;

namespace {

/// The starts of `count` rows that lie `down` apart, all of which `across` neighbouring lanes need. A finder is slow
/// and may wait for memory, so each of those lanes finds one row and tells the others.
std::vector<Window::Element> find_rows_together(Lowering& lowering, const Window& window, Index first, int count,
                                                int down, int across) {
  constexpr int outside = std::numeric_limits<int>::min();  // As the high word of an index.
  const Index neighbour = lowering.team.lane % across;
  std::vector<Window::Element> starts;
  Value own;
  for (int row = 0; row < count; ++row) {
    if (row % across == 0) {
      const Window::Element found = window.row(first + (neighbour + row) * down);
      const Value words = lowering.value(Opcode::bitcast, vector_type(DType::i32, 2), {found.index});
      const Value high =
          lowering.apply(Opcode::select, {found.inside, lowering.element(words, 1), lowering.integer(outside)});
      own = lowering.concatenate({lowering.element(words, 0), high});
    }
    const Value told =
        lowering.value(Opcode::shuffle, lowering.type(own), {own, lowering.team.lane - neighbour + row % across});
    starts.push_back({lowering.index(lowering.value(Opcode::bitcast, scalar_type(DType::i64), {told})),
                      lowering.index(lowering.apply(Opcode::not_equal, lowering.element(told, 1), outside))});
  }
  return starts;
}

}  // namespace

void copy_by_boxes(Lowering& lowering, const Op& fill, const Type& tile, const SharedTile& slot, Value barriers,
                   bool evict_first) {
  const int bytes = numeric::bytes(tile.element);
  int box_rows = std::min(tile.shape[0], 256);
  while (tile.shape[0] % box_rows != 0) box_rows -= 8;
  const int swizzle_bytes = target::fits_panels(tile) ? target::panel_bytes(tile) : 0;
  const layout::Point box{box_rows, swizzle_bytes > 0 ? swizzle_bytes / bytes : tile.shape[1]};
  const Window window(lowering, fill);
  const Value map = lowering.tensor_map(window.tensor(), box, swizzle_bytes);
  lowering.effect(Opcode::barrier_arrive, {barriers, slot.stage}, {{"bytes", tile.count() * bytes}});
  for (int row = 0; row < tile.shape[0]; row += box[0]) {
    for (int column = 0; column < tile.shape[1]; column += box[1]) {
      Values operands{map, slot.buffer, slot.start + layout::offset_of(*slot.layout, {row, column}), barriers,
                      slot.stage};
      for (const Value coordinate : window.coordinates(lowering.index(row), column)) operands.push_back(coordinate);
      lowering.effect(Opcode::tensor_load, operands, evict_first ? Attributes{{"evict_first", 1}} : Attributes{});
    }
  }
}

// Neighbours take neighbouring pieces of a row.
void copy_by_threads(Lowering& lowering, const Op& fill, const Type& tile, const SharedTile& slot, bool asynchronous) {
  const int piece = 16 / numeric::bytes(tile.element);
  const int threads = lowering.team.warps * lowering.target.lanes;
  const int across = std::gcd(tile.shape[1] / piece, 8);
  const int down = threads / across;
  const auto bits_below = [](int end) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(end))) - 1; };
  const ThreadPoint point{{lowering.team.thread / across, lowering.team.thread % across * piece},
                          {bits_below(down), (across - 1) * piece}};
  const Window window(lowering, fill);

  if (asynchronous) {
    const SharedCursor cursor(slot, point);
    const int rows = divide_up(tile.shape[0], down);
    std::vector<Window::Element> found;
    if (has_finder(fill) && rows > 1) found = find_rows_together(lowering, window, point.at[0], rows, down, across);
    for (int row = 0; row < tile.shape[0]; row += down) {
      const Window::Element start = found.empty() ? window.row(point.at[0] + row) : found[row / down];
      lowering.if_then(
          row + down <= tile.shape[0] ? lowering.integer(1, DType::boolean) : point.at[0] < tile.shape[0] - row, [&] {
            for (int column = 0; column < tile.shape[1]; column += across * piece) {
              const Window::Element from = window.element(start, point.at[1] + column);
              lowering.effect(Opcode::copy_async,
                              {slot.buffer, cursor.at({row, column}), window.tensor(), from.index, from.inside});
            }
          });
    }
    return;
  }
  // Element by element this would be long, so it is a loop.
  const int passes_across = tile.shape[1] / (across * piece);
  const int passes = divide_up(tile.shape[0], down) * passes_across;
  lowering.for_range(lowering.integer(0), lowering.integer(passes), {}, [&](Value pass, const Values&) {
    const Index row = point.at[0] + lowering.index(pass) / passes_across * down;
    const Index column = point.at[1] + lowering.index(pass) % passes_across * (across * piece);
    lowering.if_then(row < tile.shape[0], [&] {
      const Window::Element start = window.row(row);
      Values elements;
      const int run = window.run(piece);
      for (int at = 0; at < piece; at += run) elements.push_back(window.read(window.element(start, column + at), run));
      const Index place = SharedCursor(slot, {{row, column}, {-1, -piece}}).at({0, 0});
      lowering.effect(Opcode::write, {slot.buffer, place, lowering.concatenate(elements)});
    });
    return Values{};
  });
}

void read_into_registers(Lowering& lowering, const Op& fill, const Layout& carrier, Value waiting) {
  const Value own = load_in_layout(lowering, fill, carrier);
  const int run = std::gcd(layout::run_length(carrier), 4);
  for (int at = 0; at < carrier.registers.size(); at += run) {
    lowering.effect(Opcode::write, {waiting, lowering.integer(at), lowering.slice(own, at, run)});
  }
}

void write_from_registers(Lowering& lowering, const SharedTile& slot, const Layout& carrier, Value waiting) {
  const int run = std::gcd(layout::run_length(carrier), 4);
  Values parts;
  for (int at = 0; at < carrier.registers.size(); at += run) {
    parts.push_back(lowering.value(Opcode::read, vector_type(lowering.type(waiting).element, run),
                                   {waiting, lowering.integer(at)}));
  }
  // In a transposed slot it is a thread's rows that lie together.
  Layout in_order = carrier;
  std::vector<layout::Point>& bases = in_order.registers.bases;
  if (slot.layout->offsets.at(1)[0] != 0) {
    std::ranges::rotate(bases, std::ranges::find_if(bases, [](layout::Point basis) { return basis[0] != 0; }));
  }
  const std::map<layout::Point, int> registers = registers_by_element(carrier);
  std::vector<int> from(carrier.registers.size());
  for (int at = 0; at < length(from); ++at) from[at] = registers.at(in_order.registers.at(at));
  write_shared(lowering, slot, lowering.pick(parts, from), in_order);
}

void copy_by_mover(Lowering& lowering, const Op& fill, const Type& tile, const SharedTile& slot,
                   const std::function<void()>& otherwise) {
  const Window window(lowering, fill);
  const int rank = length(lowering.type(window.tensor()).shape);
  const int rows = tile.shape[0] / lowering.team.warps;
  const Index first_row = lowering.team.warp * rows;
  const Values start = window.coordinates(lowering.index(0), 0);
  // How much of the tile's extent lies before the tensor's end.
  const auto inside = [&](int axis) {
    const Value size =
        lowering.value(Opcode::size, scalar_type(DType::i32), {window.tensor()}, {{"axis", rank - 2 + axis}});
    return lowering.index(
        lowering.apply(Opcode::minimum, lowering.index(size) - start[rank - 2 + axis], tile.shape[axis]));
  };
  const auto start_copy = [&] {
    const Window::Element first = window.element(window.row(first_row), lowering.index(0));
    const auto or_none = [&](Value count) {
      return lowering.apply(Opcode::select, {first.inside, count, lowering.integer(0)});
    };
    const int bytes = numeric::bytes(tile.element);
    lowering.effect(Opcode::mover_load,
                    {slot.buffer, slot.start + first_row * layout::offset_of(*slot.layout, {1, 0}), window.tensor(),
                     first.index, or_none(inside(0) - first_row), or_none(inside(1)),
                     lowering.value(Opcode::stride, scalar_type(DType::i64), {window.tensor()}, {{"axis", rank - 2}})},
                    {{"box", Integers{rows, layout::shape(*slot.layout)[1]}},
                     {"pad_every_bytes", layout::atom_shape(*slot.layout)[1] * bytes},
                     {"pad_bytes", slot.layout->padding * bytes}});
    return Values{};
  };
  const auto leave = [&] {
    otherwise();
    return Values{};
  };
  const Value either = lowering.apply(Opcode::bit_or, {start[rank - 2], start[rank - 1]});
  lowering.if_else(lowering.index(either) < 0, leave, start_copy);
}

}  // namespace warpkiln::passes::lanes
