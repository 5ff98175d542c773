#include "passes/gpu/lanes/wave_copies.h"

#include <algorithm>
#include <numeric>

#include "passes/gpu/lanes/global_memory.h"
#include "passes/gpu/lanes/registers.h"
#include "passes/gpu/lanes/shared_memory.h"
#include "support/integers.h"

namespace warpkiln::passes::lanes {

using namespace ir;
using layout::Layout;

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
