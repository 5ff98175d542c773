#include "layout/layout.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "layout/span.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::layout {
namespace {

constexpr Point origin{0, 0};
constexpr int max_extent = 1 << 16;
constexpr int max_places = 1 << 20;

template <typename AnyLayout>
auto dimensions(AnyLayout& layout) {
  return std::array{&layout.registers, &layout.lanes, &layout.warps, &layout.offsets};
}

/// Whether a repeat brings in new elements, rather than copies or nothing.
bool advances(const Repeat& repeat) { return repeat.count > 1 && repeat.step != origin; }
int axis_of(const Repeat& repeat) { return repeat.step[0] != 0 ? 0 : 1; }

Point within_atom(const Dimension& dimension, int index) {
  Bits sum = 0;
  for (int bit = 0; bit < length(dimension.bases); ++bit) {
    if ((index >> bit & 1) != 0) sum ^= bits_of(dimension.bases[bit]);
  }
  return point_of(sum);
}

Point atom_start(const Dimension& dimension, int index) {
  Point start = origin;
  index >>= length(dimension.bases);
  for (const auto& [count, step] : dimension.repeats) {
    start = {start[0] + index % count * step[0], start[1] + index % count * step[1]};
    index /= count;
  }
  return start;
}

/// A dimension as the fewest repeats, which is the same however it was written. A basis counts as a repeat of 2. One
/// with several bits set joins no other, since there xor is not addition.
std::vector<Repeat> coalesce(const Dimension& dimension) {
  std::vector<Repeat> digits;
  digits.reserve(dimension.bases.size() + dimension.repeats.size());
  bool may_join = false;
  const auto append = [&](Repeat next, bool adds) {
    if (next.count == 1) return;
    if (may_join && adds && bits_of(digits.back().step) * digits.back().count == bits_of(next.step)) {
      digits.back().count *= next.count;
    } else {
      digits.push_back(next);
    }
    may_join = adds;
  };
  for (const Point basis : dimension.bases) append({2, basis}, std::popcount(bits_of(basis)) <= 1);
  for (const Repeat& repeat : dimension.repeats) append(repeat, true);
  return digits;
}

bool in_range(const Dimension& dimension) {
  const auto fits = [](Point point) {
    return std::min(point[0], point[1]) >= 0 && std::max(point[0], point[1]) <= max_extent;
  };
  if (length(dimension.bases) > bit_count(max_places) || dimension.repeats.size() > 32) return false;
  std::int64_t places = std::int64_t{1} << dimension.bases.size();
  for (const auto& [count, step] : dimension.repeats) {
    places *= count;
    if (count < 1 || places > max_places || !fits(step)) return false;
  }
  return std::all_of(dimension.bases.begin(), dimension.bases.end(), fits);
}

/// Taken from the shortest step up, each repeat must step over just what has been covered so far.
bool repeats_meet(const Layout& layout) {
  std::vector<Repeat> repeats;
  for (const Dimension* dimension : dimensions(layout)) {
    std::copy_if(dimension->repeats.begin(), dimension->repeats.end(), std::back_inserter(repeats), advances);
  }
  std::sort(repeats.begin(), repeats.end(), [](const Repeat& a, const Repeat& b) { return a.step < b.step; });
  Point covered = atom_shape(layout);
  for (const Repeat& repeat : repeats) {
    const int axis = axis_of(repeat);
    if (repeat.step[1 - axis] != 0 || repeat.step[axis] != covered[axis]) return false;
    if (std::int64_t{covered[axis]} * repeat.count > max_extent) return false;
    covered[axis] *= repeat.count;
  }
  return true;
}

/// A repeat modulo `extents`: the part that still advances, and then the copies of that.
std::array<Repeat, 2> fold(const Repeat& repeat, Point extents) {
  const int axis = axis_of(repeat);
  const int kept = advances(repeat) ? std::clamp(extents[axis] / repeat.step[axis], 1, repeat.count) : 1;
  return {Repeat{kept, repeat.step}, Repeat{repeat.count / kept, origin}};
}

/// Doubles the atom along `axis` with a new last register basis, if a register repeat has a factor of 2 to give.
bool grow_atom(Layout& layout, int axis) {
  const int extent = atom_shape(layout)[axis];
  for (Repeat& repeat : layout.registers.repeats) {
    if (repeat.step[axis] != extent || repeat.count % 2 != 0) continue;
    layout.registers.bases.push_back(repeat.step);
    repeat.count /= 2;
    repeat.step[axis] *= 2;
    return true;
  }
  return false;
}

/// A register basis after the first `kept` that may go to the lanes. The nearest column is best, as neighbouring lanes
/// then hold neighbouring runs.
Point* spare_register_basis(Layout& layout, int kept) {
  std::vector<Point>& bases = layout.registers.bases;
  const auto nearest = [&] {
    Point* best = nullptr;
    for (int bit = kept; bit < length(bases); ++bit) {
      if (bases[bit] != origin && (best == nullptr || bases[bit] < *best)) best = &bases[bit];
    }
    return best;
  };
  if (Point* best = nearest(); best != nullptr && (*best)[0] == 0) return best;
  if (!grow_atom(layout, 1) && nearest() == nullptr) grow_atom(layout, 0);
  return nearest();
}

/// Makes (0, 2^bit) the basis of that register bit, if registers or lanes have it.
bool extend_run(Layout& layout, int bit) {
  const Point wanted{0, 1 << bit};
  if (atom_shape(layout)[1] == wanted[1]) grow_atom(layout, 1);
  std::vector<Point>& lanes = layout.lanes.bases;
  if (const auto in_lanes = std::find(lanes.begin(), lanes.end(), wanted); in_lanes != lanes.end()) {
    Point* spare = spare_register_basis(layout, bit);
    if (spare == nullptr) return false;
    std::swap(*spare, *in_lanes);
  }
  std::vector<Point>& bases = layout.registers.bases;
  const auto found = std::find(bases.begin() + bit, bases.end(), wanted);
  if (found == bases.end()) return false;
  std::rotate(bases.begin() + bit, found, found + 1);
  return true;
}

}  // namespace

int Dimension::size() const {
  int places = 1 << length(bases);
  for (const Repeat& repeat : repeats) places *= repeat.count;
  return places;
}

Point Dimension::at(int index) const {
  const Point start = atom_start(*this, index);
  const Point inner = within_atom(*this, index);
  return {start[0] + inner[0], start[1] + inner[1]};
}

std::optional<std::string_view> find_flaw(const Layout& layout) {
  Span span;
  for (const Dimension* dimension : dimensions(layout)) {
    if (!in_range(*dimension)) return "a basis, count or step is out of range";
    for (const Point basis : dimension->bases) span.add(bits_of(basis));
  }
  const Point atom = atom_shape(layout);
  if (span.rank() != bit_count(atom[0]) + bit_count(atom[1])) return "the bases leave holes in the atom";
  if (std::max(atom[0], atom[1]) > max_extent) return "the atom is too large";
  if (!repeats_meet(layout)) return "the repeats do not lay atoms edge to edge";

  const std::int64_t in_registers = std::int64_t{layout.registers.size()} * layout.lanes.size() * layout.warps.size();
  if (in_registers > std::int64_t{16} * max_places) return "there are too many places";
  if (layout.offsets.size() == 1) {
    return layout.padding == 0 ? std::nullopt : std::optional<std::string_view>("only shared memory has padding");
  }
  if (in_registers > 1) return "offsets do not go with registers, lanes or warps";
  const Point extents = shape(layout);
  if (layout.offsets.size() != extents[0] * extents[1]) return "shared memory holds copies";
  if (layout.padding < 0 || layout.padding > 1024) return "the padding is out of range";
  return std::nullopt;
}

Point atom_shape(const Layout& layout) {
  Bits used = 0;
  for (const Dimension* dimension : dimensions(layout)) {
    for (const Point basis : dimension->bases) used |= bits_of(basis);
  }
  const auto covering = [](int last) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(last) + 1)); };
  return {covering(point_of(used)[0]), covering(point_of(used)[1])};
}

Point shape(const Layout& layout) {
  Point extents = atom_shape(layout);
  for (const Dimension* dimension : dimensions(layout)) {
    for (const auto& [count, step] : dimension->repeats) {
      extents = {extents[0] + (count - 1) * step[0], extents[1] + (count - 1) * step[1]};
    }
  }
  return extents;
}

Point element_at(const Layout& layout, int register_index, int lane, int warp) {
  Bits inner = 0;
  Bits start = 0;
  for (const auto& [dimension, index] :
       {std::pair{&layout.registers, register_index}, {&layout.lanes, lane}, {&layout.warps, warp}}) {
    inner ^= bits_of(within_atom(*dimension, index));
    start += bits_of(atom_start(*dimension, index));
  }
  return point_of(start + inner);
}

int offset_of(const Layout& shared, Point element) {
  const Dimension& offsets = shared.offsets;
  Span inverse;
  for (int bit = 0; bit < length(offsets.bases); ++bit) inverse.add(bits_of(offsets.bases[bit]), Bits{1} << bit);
  const Point atom = atom_shape(shared);
  const std::optional<Bits> inner = inverse.image(bits_of({element[0] % atom[0], element[1] % atom[1]}));
  if (!inner) fail<InternalError>("no offset of the layout holds element ({}, {})", element[0], element[1]);

  int offset = static_cast<int>(*inner);
  int stride = (1 << length(offsets.bases)) + shared.padding;
  for (const Repeat& repeat : offsets.repeats) {
    const int axis = axis_of(repeat);
    if (advances(repeat)) offset += element[axis] / repeat.step[axis] % repeat.count * stride;
    stride *= repeat.count;
  }
  return offset;
}

int footprint(const Layout& shared) {
  const int atoms = shared.offsets.size() >> length(shared.offsets.bases);
  return shared.offsets.size() + atoms * shared.padding;
}

bool equivalent(const Layout& first, const Layout& second) {
  if (first.padding != second.padding) return false;
  if (first.padding != 0 && first.offsets.bases.size() != second.offsets.bases.size()) return false;
  const auto same = [](const Dimension& a, const Dimension& b) { return a == b || coalesce(a) == coalesce(b); };
  return same(first.registers, second.registers) && same(first.lanes, second.lanes) &&
         same(first.warps, second.warps) && same(first.offsets, second.offsets);
}

Layout transpose(const Layout& layout) {
  Layout transposed = layout;
  for (Dimension* dimension : dimensions(transposed)) {
    for (Point& basis : dimension->bases) std::swap(basis[0], basis[1]);
    for (Repeat& repeat : dimension->repeats) std::swap(repeat.step[0], repeat.step[1]);
  }
  return transposed;
}

bool can_fold(const Layout& layout, Point extents) {
  const Point atom = atom_shape(layout);
  for (const int axis : {0, 1}) {
    if (extents[axis] < atom[axis] && !is_power_of_two(extents[axis])) return false;
  }
  for (const Dimension* dimension : dimensions(layout)) {
    for (const Repeat& repeat : dimension->repeats) {
      const int extent = extents[axis_of(repeat)];
      const int step = repeat.step[axis_of(repeat)];
      const bool cut_evenly = !advances(repeat) || step * repeat.count <= extent || step % extent == 0 ||
                              (extent % step == 0 && step * repeat.count % extent == 0);
      if (!cut_evenly) return false;
    }
  }
  return true;
}

Layout fold(const Layout& layout, Point extents) {
  ensure(can_fold(layout, extents), "the layout cannot be folded to {} x {}", extents[0], extents[1]);
  Layout folded = layout;
  for (Dimension* dimension : dimensions(folded)) {
    const bool keeps_copies = dimension != &folded.registers;
    Span held;
    Dimension smaller;
    for (const Point basis : dimension->bases) {
      const Point wrapped{basis[0] % extents[0], basis[1] % extents[1]};
      if (keeps_copies || held.add(bits_of(wrapped))) smaller.bases.push_back(wrapped);
    }
    for (const Repeat& repeat : dimension->repeats) {
      const auto [advancing, copies] = fold(repeat, extents);
      if (advancing.count > 1) smaller.repeats.push_back(advancing);
      if (keeps_copies && copies.count > 1) smaller.repeats.push_back(copies);
    }
    *dimension = std::move(smaller);
  }
  return folded;
}

int run_length(const Layout& layout) {
  const std::vector<Repeat> registers = coalesce(layout.registers);
  if (registers.empty() || registers[0].step != Point{0, 1}) return 1;
  // The run ends at the lowest column bit that anything else moves.
  int moved = registers[0].count;
  for (int index = 1; index < length(registers); ++index) moved |= registers[index].step[1];
  for (const Dimension* dimension : {&layout.lanes, &layout.warps}) {
    for (const Repeat& digit : coalesce(*dimension)) moved |= digit.step[1];
  }
  return moved & -moved;
}

Layout with_longer_runs(const Layout& layout, int wanted) {
  Layout best = layout;
  Layout trial = layout;
  for (int bit = 0; 2 << bit <= wanted && extend_run(trial, bit); ++bit) {
    if (run_length(trial) > run_length(best)) best = trial;
  }
  return best;
}

Layout swizzled(Point extents, int element_bytes, int width_bytes) {
  ensure(is_power_of_two(width_bytes) && width_bytes >= 16 && width_bytes <= 128 && is_power_of_two(element_bytes) &&
             element_bytes <= 16,
         "there is no swizzle of {} bytes for elements of {}", width_bytes, element_bytes);
  const int columns = width_bytes / element_bytes;
  Layout layout;
  for (int column = 1; column < columns; column *= 2) layout.offsets.bases.push_back({0, column});
  // The hardware xors the number of the 128-byte line into the number of the chunk.
  for (int row = 1; row < 8; row *= 2) {
    const int line = row * width_bytes / 128;
    layout.offsets.bases.push_back({row, line * 16 / element_bytes});
  }
  layout.offsets.repeats = {{divide_up(extents[0], 8), {8, 0}}, {divide_up(extents[1], columns), {0, columns}}};
  return layout;
}

}  // namespace warpkiln::layout
