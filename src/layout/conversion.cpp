// A shuffle moves one word a lane, so a tile changes layout in rounds in which each lane offers one register and takes
// one. Take two lanes that hold the rows of a 2 x 2 tile and want its columns:
//
//             have     odd lane swaps   shuffle word 1   odd lane swaps
//   lane 0    a b      a b              a c              a c
//   lane 1    c d      d c              d b              b d
//
// Had both offered their first register, lane 0 would have wanted both offers and lane 1 neither. The swaps skew the
// lists so that the offers of a round are wanted by different lanes. All of it is linear, so each skew is known by one
// vector for each lane bit: what that bit adds to the element in a register.
#include "layout/conversion.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "layout/span.h"
#include "layout/staging.h"
#include "support/integers.h"

namespace warpkiln::layout {
namespace {

using Vectors = std::vector<Bits>;

Bits sum_of(const Vectors& vectors, Bits chosen) {
  Bits sum = 0;
  for (int bit = 0; bit < length(vectors); ++bit) {
    if ((chosen >> bit & 1U) != 0) sum ^= vectors[bit];
  }
  return sum;
}

/// A layout as one warp sees it.
struct WarpView {
  Vectors lanes;      ///< By lane bit.
  Vectors registers;  ///< What lane 0 holds.
  Vectors moves;      ///< The registers within the atom: xor with one of these reorders any lane's list.
  Span span_of_moves;
};

WarpView view_of(const Layout& layout, Bits atom_mask) {
  WarpView view;
  for (int lane = 1; lane < layout.lanes.size(); lane *= 2) view.lanes.push_back(bits_of(layout.lanes.at(lane)));
  for (int index = 0; index < layout.registers.size(); ++index) {
    const Bits element = view.registers.emplace_back(bits_of(layout.registers.at(index)));
    if ((element & ~atom_mask) == 0 && view.span_of_moves.add(element)) view.moves.push_back(element);
  }
  return view;
}

/// The coordinate bits that either layout mixes by xor, if both treat their lanes so.
std::optional<Bits> common_atom_mask(const Layout& from, const Layout& to) {
  Point extents{1, 1};
  for (const Layout* layout : {&from, &to}) {
    Layout one_warp{.registers = {layout->registers.bases}, .lanes = {layout->lanes.bases}};
    for (const auto& [count, step] : layout->lanes.repeats) {
      if (count > 1 && (!is_power_of_two(count) || std::popcount(bits_of(step)) > 1)) return std::nullopt;
      one_warp.lanes.bases.push_back({count / 2 * step[0], count / 2 * step[1]});
    }
    const Point atom = atom_shape(one_warp);
    extents = {std::max(extents[0], atom[0]), std::max(extents[1], atom[1])};
  }
  return bits_of({extents[0] - 1, extents[1] - 1});
}

/// By lane bit: the skews before and after the shuffles, and the lanes read from.
struct Route {
  Vectors source_skew, target_skew, source_lanes;
};

/// Chooses a route one lane bit at a time, each time with the fewest new rounds of selects.
class RouteFinder {
 public:
  RouteFinder(const WarpView& from, const WarpView& to) : from_(from), to_(to) {
    for (const Bits move : from.moves) source_part_.add(move, move);
    for (const Bits move : to.moves) source_part_.add(move, 0);
  }

  std::optional<Route> find() {
    const int bits = length(to_.lanes);
    Route route{Vectors(bits), Vectors(bits), Vectors(bits)};
    for (const int bit : copies_last()) {
      const std::optional<Choice> choice = best_choice(bit);
      if (!choice) return std::nullopt;
      skew_of_lane_.add(choice->lane, choice->source_skew);
      source_skews_.add(choice->source_skew);
      target_skews_.add(choice->target_skew);
      route.source_lanes[bit] = choice->lane;
      route.target_skew[bit] = choice->target_skew;
    }
    for (int bit = 0; bit < bits; ++bit) {
      skew_of_lane_.add(Bits{1} << bit, 0);
      route.source_skew[bit] = skew_of_lane_.image(Bits{1} << bit).value_or(0);
    }
    return route;
  }

 private:
  struct Choice {
    Bits lane, source_skew, target_skew;
  };

  /// A lane bit that only makes copies can read where the others do, so it must not use up a lane that they need.
  [[nodiscard]] std::vector<int> copies_last() const {
    std::vector<int> order;
    std::vector<int> copies;
    Span held = to_.span_of_moves;
    for (int bit = 0; bit < length(to_.lanes); ++bit) (held.add(to_.lanes[bit]) ? order : copies).push_back(bit);
    order.insert(order.end(), copies.begin(), copies.end());
    return order;
  }

  /// The skews with which `lane` offers what the lane of this one bit takes.
  [[nodiscard]] std::optional<Choice> read_from(int bit, Bits lane) const {
    const Bits gap = to_.lanes[bit] ^ sum_of(from_.lanes, lane);
    std::optional<Bits> source_skew = skew_of_lane_.image(lane);
    if (!source_skew) source_skew = source_part_.image(gap);
    if (!source_skew || !to_.span_of_moves.contains(gap ^ *source_skew)) return std::nullopt;
    return Choice{lane, *source_skew, gap ^ *source_skew};
  }

  [[nodiscard]] std::optional<Choice> best_choice(int bit) const {
    const auto price = [&](const Choice& choice) {
      const int selects =
          (source_skews_.contains(choice.source_skew) ? 0 : 1) + (target_skews_.contains(choice.target_skew) ? 0 : 1);
      return std::pair{selects, choice.lane != Bits{1} << bit};
    };
    std::optional<Choice> best;
    for (Bits lane = 0; lane < Bits{1} << from_.lanes.size(); ++lane) {
      const std::optional<Choice> choice = read_from(bit, lane);
      if (choice && (!best || price(*choice) < price(*best))) best = choice;
    }
    return best;
  }

  const WarpView& from_;
  const WarpView& to_;
  Span source_part_;  ///< Splits a sum of a source move and a target move.
  Span skew_of_lane_;
  Span source_skews_, target_skews_;
};

/// Writes steps, while following what lane 0 would hold.
class StepWriter {
 public:
  explicit StepWriter(Vectors held) : held_(std::move(held)) {}

  void rename(const Vectors& wanted) {
    if (wanted == held_) return;
    steps_.emplace_back(Rename{places_of(wanted)});
    held_ = wanted;
  }

  /// One step for each independent vector of the skew.
  void skew(const Vectors& by_lane_bit) {
    Span coordinates;
    Vectors basis;
    for (const Bits vector : by_lane_bit) {
      if (coordinates.add(vector, Bits{1} << basis.size())) basis.push_back(vector);
    }
    for (int index = 0; index < length(basis); ++index) {
      int lane_mask = 0;
      for (int bit = 0; bit < length(by_lane_bit); ++bit) {
        lane_mask |= static_cast<int>(coordinates.image(by_lane_bit[bit]).value_or(0) >> index & 1U) << bit;
      }
      Vectors moved = held_;
      for (Bits& element : moved) element ^= basis[index];
      steps_.emplace_back(RenameInSomeLanes{lane_mask, places_of(moved)});
    }
  }

  void shuffle(Shuffle step, Vectors taken) {
    steps_.emplace_back(std::move(step));
    held_ = std::move(taken);
  }

  /// Nothing if a step wanted an element that the lane did not hold.
  std::optional<std::vector<Step>> finish() && { return lost_ ? std::nullopt : std::optional(std::move(steps_)); }

 private:
  std::vector<int> places_of(const Vectors& wanted) {
    std::unordered_map<Bits, int> places;
    for (int index = 0; index < length(held_); ++index) places.emplace(held_[index], index);
    std::vector<int> found;
    for (const Bits element : wanted) {
      lost_ = lost_ || !places.contains(element);
      found.push_back(places[element]);
    }
    return found;
  }

  Vectors held_;
  std::vector<Step> steps_;
  bool lost_ = false;
};

/// One round for each element that lane 0 wants, packed into words.
struct Rounds {
  Vectors offered, taken;
  std::vector<int> lane_xor;  ///< By word.
};

std::optional<Rounds> find_rounds(const WarpView& from, const WarpView& to, const Route& route, Bits atom_mask,
                                  int per_word) {
  Vectors skewed_lanes;
  Span holder = from.span_of_moves;
  for (int bit = 0; bit < length(from.lanes); ++bit) {
    holder.add(skewed_lanes.emplace_back(from.lanes[bit] ^ route.source_skew[bit]), Bits{1} << bit);
  }
  // Rounds that read the same lanes can share a word.
  std::map<Bits, std::unordered_map<Bits, Bits>> taken_for_offer;
  for (const Bits wanted : to.registers) {
    const std::optional<Bits> lane = holder.image(wanted & atom_mask);
    if (!lane) return std::nullopt;
    taken_for_offer[*lane][wanted ^ sum_of(skewed_lanes, *lane)] = wanted;
  }
  Rounds rounds;
  for (auto& [lane, group] : taken_for_offer) {
    // The source's order keeps its words whole.
    for (const Bits offer : from.registers) {
      const auto round = group.extract(offer);
      if (!round) continue;
      rounds.offered.push_back(offer);
      rounds.taken.push_back(round.mapped());
    }
    if (!group.empty()) return std::nullopt;
    const int padded = round_up(length(rounds.offered), per_word);
    rounds.offered.resize(padded, Bits{rounds.offered.back()});
    rounds.taken.resize(padded, Bits{rounds.taken.back()});
    rounds.lane_xor.resize(padded / per_word, static_cast<int>(lane));
  }
  return rounds;
}

bool same_elements(Vectors first, Vectors second) {
  std::sort(first.begin(), first.end());
  std::sort(second.begin(), second.end());
  return first == second;
}

std::optional<std::vector<Step>> plan_within_warps(const Layout& from_layout, const Layout& to_layout,
                                                   int element_bits) {
  const std::optional<Bits> atom_mask = common_atom_mask(from_layout, to_layout);
  if (!atom_mask || from_layout.lanes.size() != to_layout.lanes.size() ||
      !equivalent({.warps = from_layout.warps}, {.warps = to_layout.warps})) {
    return std::nullopt;
  }
  const WarpView from = view_of(from_layout, *atom_mask);
  const WarpView to = view_of(to_layout, *atom_mask);
  const std::optional<Route> route = RouteFinder(from, to).find();
  if (!route) return std::nullopt;
  const std::optional<Rounds> rounds = find_rounds(from, to, *route, *atom_mask, registers_per_word(element_bits));
  if (!rounds) return std::nullopt;

  const Shuffle shuffle{{route->source_lanes.begin(), route->source_lanes.end()}, rounds->lane_xor};
  StepWriter writer(from.registers);
  if (moved_words(shuffle) > 0) {
    // Packing first lets the skew choose among whole words.
    if (same_elements(rounds->offered, from.registers)) writer.rename(rounds->offered);
    writer.skew(route->source_skew);
    writer.rename(rounds->offered);
    writer.shuffle(shuffle, rounds->taken);
  } else {
    writer.skew(route->source_skew);
  }
  writer.skew(route->target_skew);
  writer.rename(to.registers);
  return std::move(writer).finish();
}

}  // namespace

int moved_words(const Shuffle& shuffle) {
  for (int bit = 0; bit < length(shuffle.lane_bases); ++bit) {
    if (shuffle.lane_bases[bit] != 1 << bit) return length(shuffle.lane_xor);
  }
  return static_cast<int>(
      std::count_if(shuffle.lane_xor.begin(), shuffle.lane_xor.end(), [](int lanes) { return lanes != 0; }));
}

Plan plan_conversion(const Layout& from, const Layout& to, int element_bits) {
  if (equivalent(from, to)) return {};
  if (std::optional<std::vector<Step>> steps = plan_within_warps(from, to, element_bits)) return {std::move(*steps)};
  return {.staging = staging_layout(from, to, element_bits)};
}

}  // namespace warpkiln::layout
