#include "passes/vulkan/transfer.h"

#include <algorithm>
#include <map>
#include <vector>

#include "passes/gpu/lanes/global_memory.h"
#include "support/integers.h"

namespace warpkiln::passes::subgroups {
namespace {

using namespace ir;

/// Neighbours in a row of a tile, which one lane writes at once.
struct Run {
  Place place;
  Value elements;
};

/// Two lanes that hold neighbouring runs trade one for another, so that each has half as many, twice as long:
///
///   low lane    0 1   8  9      becomes    0 1  2  3
///   high lane   2 3  10 11                 8 9 10 11
std::vector<Run> trade_runs(Lowering& lowering, const std::vector<Run>& runs, int lane_bit) {
  const Type& half = lowering.type(runs[0].elements);
  const Type words = vector_type(DType::i32, half.count() * numeric::bits(half.element) / 32);
  const Index is_low = (lowering.team.lane & 1 << lane_bit).is(0);
  const auto choose = [&](Value in_low, Value in_high) {
    return lowering.apply(Opcode::select, {lowering.splat(is_low, words.count()), in_low, in_high});
  };
  const Index distance = runs[1].place.column - runs[0].place.column;  // The same in every pair.
  const Value shift = lowering.apply(Opcode::select, {is_low, lowering.integer(0), distance - half.count()});
  std::vector<Run> longer;
  for (int at = 0; at < length(runs); at += 2) {
    const Value first = lowering.value(Opcode::bitcast, words, {runs[at].elements});
    const Value second = lowering.value(Opcode::bitcast, words, {runs[at + 1].elements});
    const Value theirs =
        lowering.value(Opcode::shuffle, words, {choose(second, first), lowering.team.lane ^ 1 << lane_bit});
    const Value both = lowering.concatenate({choose(first, theirs), choose(theirs, second)});
    Place place = runs[at].place;
    place.column = place.column + shift;
    longer.push_back({place, lowering.value(Opcode::bitcast, vector_type(half.element, 2 * half.count()), {both})});
  }
  return longer;
}

/// As far as the lanes' order and the tensor's alignment allow. A store that fills half of a sector of memory takes as
/// long as one that fills all of it.
std::vector<Run> lengthen_runs(const Fragments& fragments, const lanes::Window& window, std::vector<Run> runs) {
  const std::vector<layout::Point>& bases = fragments.lanes().bases;
  while (length(runs) % 2 == 0) {
    const Type& type = fragments.lowering.type(runs[0].elements);
    const int count = type.count();
    const auto neighbour = std::ranges::find(bases, layout::Point{0, count});
    if (neighbour == bases.end() || count * numeric::bits(type.element) % 32 != 0 || window.run(2 * count) < 2 * count)
      break;
    runs = trade_runs(fragments.lowering, runs, static_cast<int>(neighbour - bases.begin()));
  }
  return runs;
}

}  // namespace

Value load_tile(const Fragments& fragments, const Op& load) {
  Lowering& lowering = fragments.lowering;
  const lanes::Window window(lowering, load);
  const Shape& shape = lowering.source.type(load.result()).shape;
  const std::vector<Place> places = fragments.places(shape);
  const int run = window.run(fragments.run(shape));
  std::map<Value, lanes::Window::Element> rows;
  Values runs;
  for (int at = 0; at < length(places); at += run) {
    const Place& place = places[at];
    if (!rows.contains(place.row)) rows[place.row] = window.row(place.row);
    runs.push_back(window.read(window.element(rows[place.row], place.column), run));
  }
  return lowering.concatenate(runs);
}

void store_tile(const Fragments& fragments, const Op& store) {
  Lowering& lowering = fragments.lowering;
  const lanes::Window window(lowering, store);
  const Value tile = store.operands.back();
  const Shape& shape = lowering.source.type(tile).shape;
  const std::vector<Place> places = fragments.places(shape);
  const int run = window.run(fragments.run(shape));
  std::map<Value, std::vector<Run>> runs_by_row;
  for (int at = 0; at < length(places); at += run)
    runs_by_row[places[at].row].push_back({places[at], lowering.slice(lowering[tile], at, run)});
  const bool fills_its_fragments = shape[1] % fragments.extents()[1] == 0;
  for (const auto& [number, held] : runs_by_row) {
    const std::vector<Run> runs = fills_its_fragments ? lengthen_runs(fragments, window, held) : held;
    const lanes::Window::Element row = window.row(lowering.index(number));
    lowering.if_then(row.inside, [&] {
      for (const Run& one : runs) {
        const lanes::Window::Element to = window.element({row.index, one.place.is_first}, one.place.column);
        lowering.if_then(to.inside, [&] { lowering.effect(Opcode::write, {window.tensor(), to.index, one.elements}); });
      }
    });
  }
}

void scatter_tile(const Fragments& fragments, const Op& scatter) {
  Lowering& lowering = fragments.lowering;
  const std::vector<Place> places = fragments.places(lowering.source.type(scatter.operands[1]).shape);
  for (int at = 0; at < length(places); ++at) {
    lowering.if_then(places[at].is_first, [&] { lanes::scatter_register(lowering, scatter, at); });
  }
}

}  // namespace warpkiln::passes::subgroups
