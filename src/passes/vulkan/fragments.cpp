#include "passes/vulkan/fragments.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "support/error.h"

namespace warpkiln::passes::subgroups {

using namespace ir;

int Grid::element_at(layout::Point offset) const {
  const layout::Point first_copy{offset[0] % span[0], offset[1] % span[1]};
  return static_cast<int>(std::find(offsets.begin(), offsets.end(), first_copy) - offsets.begin());
}

Fragments::Fragments(Lowering& lowering, const std::optional<target::CooperativeShape>& matrix)
    : lowering(lowering), layout_(target::fragment_layout(matrix, lowering.target.lanes)) {}

Grid Fragments::grid(const Shape& tile) const {
  const int strips = divide_up(tile[0], extents_[0]);
  const int sharing = std::gcd(strips, lowering.team.warps);
  Grid held{sharing, strips / sharing, divide_up(tile[1], extents_[1]), extents_};
  for (const int axis : {0, 1}) {
    if (std::has_single_bit(static_cast<unsigned>(tile[axis]))) held.span[axis] = std::min(tile[axis], extents_[axis]);
  }
  for (int element = 0; element < layout_.registers.size(); ++element) {
    const layout::Point offset = layout_.registers.at(element);
    if (offset[0] < held.span[0] && offset[1] < held.span[1]) held.offsets.push_back(offset);
  }
  return held;
}

int Fragments::run(const Shape& tile) const { return std::gcd(layout::run_length(layout_), tile[1]); }

Type Fragments::lane_type(const Type& type) const {
  return type.is_tile() ? vector_type(type.element, grid(type.shape).registers()) : type;
}

Index Fragments::first_row(const Grid& grid, int strip) const {
  return (lowering.team.warp % grid.sharing + strip * grid.sharing) * extents_[0];
}

std::vector<Place> Fragments::places(const Shape& tile) const {
  const Grid held = grid(tile);
  const Index always = lowering.index(lowering.integer(1, DType::boolean));
  // For each offset in a fragment that starts at `first`: its coordinate, and whether that did not wrap.
  const auto along = [&](int axis, Index first, bool may_wrap) {
    std::map<int, std::pair<Index, Index>> found;
    for (const layout::Point& offset : held.offsets) {
      if (found.contains(offset[axis])) continue;
      const Index coordinate = first + origin_[axis] + offset[axis];
      found[offset[axis]] =
          may_wrap ? std::pair(coordinate % tile[axis], coordinate < tile[axis]) : std::pair(coordinate, always);
    }
    return found;
  };
  const Index first_warp = held.sharing == lowering.team.warps ? always : lowering.team.warp < held.sharing;
  std::vector<Place> all(held.registers());
  std::vector<std::map<int, std::pair<Index, Index>>> rows;
  for (int strip = 0; strip < held.strips; ++strip) {
    rows.push_back(along(0, first_row(held, strip), tile[0] % extents_[0] != 0));
  }
  for (int fragment = 0; fragment < held.across; ++fragment) {
    const auto columns = along(1, lowering.index(fragment * extents_[1]), (fragment + 1) * extents_[1] > tile[1]);
    for (int strip = 0; strip < held.strips; ++strip) {
      for (int element = 0; element < held.each(); ++element) {
        const auto& [row, real_row] = rows[strip].at(held.offsets[element][0]);
        const auto& [column, real_column] = columns.at(held.offsets[element][1]);
        all[held.first_of(strip, fragment) + element] = {row, column, first_warp & real_row & real_column};
      }
    }
  }
  return all;
}

void Fragments::write_each(const Shape& tile, Value vector,
                           const std::function<void(const Place&, Value)>& write) const {
  const std::vector<Place> all = places(tile);
  for (int at = 0; at < length(all); ++at) {
    lowering.if_then(all[at].is_first, [&] { write(all[at], lowering.element(vector, at)); });
  }
}

void Fragments::write_pairs(const Shape& tile, Value vector,
                            const std::function<void(const Place&, Value)>& write) const {
  const Grid held = grid(tile);
  const std::vector<Place> all = places(tile);
  const std::vector<layout::Point>& bases = layout_.lanes.bases;
  const int bit = static_cast<int>(std::find(bases.begin(), bases.end(), layout::Point{0, 1}) - bases.begin());
  if (bit == length(bases)) {
    for (int at = 0; at < length(all); ++at) {
      const auto [row, column] = held.offsets[at % held.each()];
      if (column % 2 != 0) continue;
      const int neighbour = at - at % held.each() + held.element_at({row, column + 1});
      lowering.if_then(all[at].is_first, [&] { write(all[at], lowering.pick({vector}, {at, neighbour})); });
    }
    return;
  }
  const Value own = lowering.convert(vector, DType::f32);
  const Value neighbours = lowering.value(Opcode::shuffle, lowering.type(own), {own, lowering.team.lane ^ 1 << bit});
  lowering.if_then((origin_[1] & 1).is(0), [&] {
    for (int at = 0; at < length(all); ++at) {
      const Value pair = lowering.pick({own, neighbours}, {at, length(all) + at});
      lowering.if_then(all[at].is_first,
                       [&] { write(all[at], lowering.convert(pair, lowering.type(vector).element)); });
    }
  });
}

Value Fragments::scratch(std::string_view purpose, DType element, int count, int number) {
  Value& buffer = scratch_[{purpose, element, number}];
  if (!buffer) buffer = lowering.allocate_shared(element, count, 16);
  int& extent = lowering.kernel().type(buffer).shape[0];
  extent = std::max(extent, count);
  return buffer;
}

Lowering& with_team(Lowering& lowering, int warps) {
  const int most = lowering.target.vulkan->most_warps;
  require(warps <= most, "a block on this device may have {} warps, but the schedule needs {}", most, warps);
  const Index thread = lowering.index(lowering.value(Opcode::thread_index, scalar_type(DType::i32)));
  lowering.team = {thread, thread / lowering.target.lanes, thread % lowering.target.lanes, warps};
  return lowering;
}

Value make_table(Lowering& lowering, DType element, int count, int run,
                 const std::function<Value(Builder&, Index)>& value) {
  const Value table = lowering.allocate_shared(element, count, 16);
  Builder& prologue = lowering.prologue();
  const Index thread(prologue, prologue.value(Opcode::thread_index, scalar_type(DType::i32)));
  const int threads = lowering.team.warps * lowering.target.lanes;
  prologue.for_range(prologue.integer(0), prologue.integer(divide_up(count, threads * run)), {},
                     [&](Value trip, const Values&) {
                       const Index index = (Index(prologue, trip) * threads + thread) * run;
                       prologue.if_then(index < count, [&] {
                         prologue.effect(Opcode::write, {table, index, value(prologue, index)});
                       });
                       return Values{};
                     });
  return table;
}

}  // namespace warpkiln::passes::subgroups
