#include "passes/vulkan/fragments.h"

#include <algorithm>
#include <numeric>

#include "support/integers.h"

namespace warpkiln::passes::subgroups {

using namespace ir;

Fragments::Fragments(Lowering& lowering, std::optional<target::CooperativeShape> matrix)
    : lowering(lowering),
      are_matrices_(matrix.has_value()),
      extents_(matrix ? layout::Point{matrix->rows, matrix->columns} : target::lane_grid(lowering.target.lanes)) {
  const int count = extents_[0] * extents_[1];
  const int each = count / lowering.target.lanes;
  Value positions = lowering.splat(lowering.team.lane, 1);
  if (matrix) {
    const Value table =
        make_table(DType::f32, count, [](Builder& at, Index index) { return at.convert(index, DType::f32); });
    positions = lowering.convert(
        lowering.value(Opcode::cooperative_load, vector_type(DType::f32, each), {table, lowering.integer(0)},
                       {{"use", "sums"},
                        {"shape", Integers{extents_[0], extents_[1]}},
                        {"stride", extents_[1]},
                        {"by_columns", 0}}),
        DType::i32);
  }
  for (int element = 0; element < each; ++element) {
    const Index position = lowering.index(lowering.element(positions, element));
    within_[0].push_back(position / extents_[1]);
    within_[1].push_back(position % extents_[1]);
  }
}

Grid Fragments::grid(const Shape& tile) const {
  const int strips = divide_up(tile[0], extents_[0]);
  const int sharing = std::gcd(strips, lowering.team.warps);
  return {sharing, strips / sharing, divide_up(tile[1], extents_[1]), length(within_[0])};
}

Type Fragments::lane_type(const Type& type) const {
  return type.is_tile() ? vector_type(type.element, grid(type.shape).registers()) : type;
}

Index Fragments::first_row(const Grid& grid, int strip) const {
  return (lowering.team.warp % grid.sharing + strip * grid.sharing) * extents_[0];
}

std::vector<Place> Fragments::places(const Shape& tile) const {
  const Grid held = grid(tile);
  const Index always = lowering.index(lowering.integer(1, DType::boolean));
  // For each element of a fragment that starts at `first`: its coordinate, and whether that did not wrap.
  const auto along = [&](int axis, Index first, bool may_wrap) {
    std::vector<std::pair<Index, Index>> found;
    for (const Index& inner : within_[axis]) {
      const Index coordinate = first + inner;
      found.emplace_back(may_wrap ? coordinate % tile[axis] : coordinate, may_wrap ? coordinate < tile[axis] : always);
    }
    return found;
  };
  const Index first_warp = held.sharing == lowering.team.warps ? always : lowering.team.warp < held.sharing;
  std::vector<Place> all(held.registers());
  std::vector<std::vector<std::pair<Index, Index>>> rows;
  for (int strip = 0; strip < held.strips; ++strip) {
    rows.push_back(along(0, first_row(held, strip), tile[0] % extents_[0] != 0));
  }
  for (int fragment = 0; fragment < held.across; ++fragment) {
    const auto columns = along(1, lowering.index(fragment * extents_[1]), (fragment + 1) * extents_[1] > tile[1]);
    for (int strip = 0; strip < held.strips; ++strip) {
      for (int element = 0; element < held.each; ++element) {
        const auto& [row, real_row] = rows[strip][element];
        const auto& [column, real_column] = columns[element];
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

Value Fragments::scratch(std::string_view purpose, DType element, int count) {
  Value& buffer = scratch_[{purpose, element}];
  if (!buffer) buffer = lowering.allocate_shared(element, count, 16);
  int& extent = lowering.kernel().type(buffer).shape[0];
  extent = std::max(extent, count);
  return buffer;
}

Value Fragments::make_table(DType element, int count, const std::function<Value(Builder&, Index)>& value) const {
  const Value table = lowering.allocate_shared(element, count, 16);
  Builder& prologue = lowering.prologue();
  const Index thread(prologue, prologue.value(Opcode::thread_index, scalar_type(DType::i32)));
  const int threads = lowering.team.warps * lowering.target.lanes;
  prologue.for_range(prologue.integer(0), prologue.integer(divide_up(count, threads)), {},
                     [&](Value trip, const Values&) {
                       const Index index = Index(prologue, trip) * threads + thread;
                       prologue.if_then(index < count, [&] {
                         prologue.effect(Opcode::write, {table, index, value(prologue, index)});
                       });
                       return Values{};
                     });
  return table;
}

}  // namespace warpkiln::passes::subgroups
