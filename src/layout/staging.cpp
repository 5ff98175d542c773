// An offset's low bits choose the word and the bank, and its high bits the line. Two lanes conflict when their elements
// differ by a sum of the line bits' bases. So those bases are chosen outside what the lanes of either layout span, and
// the bank bits take what is left.
#include "layout/staging.h"

#include <algorithm>

#include "layout/span.h"
#include "support/integers.h"

namespace warpkiln::layout {
namespace {

int access_length(const Layout& held, int element_bits) {
  return std::min(run_length(held), widest_access_bits / element_bits);
}

/// An atom that holds both layouts' atoms and, if the extents allow, at least a line.
Point staging_atom(const Layout& from, const Layout& to, Point extents, int line) {
  Point atom{};
  for (const int axis : {0, 1}) atom[axis] = std::max(atom_shape(from)[axis], atom_shape(to)[axis]);
  atom[1] = std::max({atom[1], run_length(from), run_length(to)});
  for (const int axis : {1, 0}) {
    while (atom[0] * atom[1] < line && extents[axis] % (2 * atom[axis]) == 0) atom[axis] *= 2;
  }
  return atom;
}

/// The differences between elements that one pass reaches, when words hold the elements that `in_word` spans.
Span one_pass(const Layout& held, int element_bits, Span in_word) {
  const int run = access_length(held, element_bits);
  for (int column = 1; column < run; column *= 2) in_word.add(bits_of({0, column}));
  const int lanes = std::min(held.lanes.size(), line_bits / std::max(run * element_bits, bank_bits));
  for (int lane = 1; lane < lanes; lane *= 2) in_word.add(bits_of(held.lanes.at(lane)));
  return in_word;
}

/// One of `units`, or the sum of two, that is outside `taken` and outside as many of `passes` as can be.
Bits next_line_basis(const std::vector<Bits>& units, const Span& taken, const std::array<Span, 2>& passes) {
  Bits best = 0;
  int fewest = length(passes) + 1;
  const auto consider = [&](Bits candidate) {
    const int conflicts = (passes[0].contains(candidate) ? 1 : 0) + (passes[1].contains(candidate) ? 1 : 0);
    if (conflicts >= fewest || taken.contains(candidate)) return;
    best = candidate;
    fewest = conflicts;
  };
  for (const Bits unit : units) consider(unit);
  for (const Bits first : units) {
    for (const Bits second : units) consider(first ^ second);
  }
  return best;
}

}  // namespace

Layout staging_layout(const Layout& from, const Layout& to, int element_bits) {
  const Point extents{std::max(shape(from)[0], shape(to)[0]), std::max(shape(from)[1], shape(to)[1])};
  const int line = line_bits / element_bits;
  const Point atom = staging_atom(from, to, extents, line);
  std::vector<Bits> units;
  for (int column = 1; column < atom[1]; column *= 2) units.push_back(bits_of({0, column}));
  for (int row = 1; row < atom[0]; row *= 2) units.push_back(bits_of({row, 0}));

  // The first units stay in order: they make up a word, and the longer of the two runs.
  const int word = std::max(bank_bits / element_bits, 1);
  const int run = std::max({word, access_length(from, element_bits), access_length(to, element_bits)});
  const int fixed = std::min(bit_count(run), length(units));
  Span taken;
  Span in_word;
  for (int bit = 0; bit < fixed; ++bit) {
    taken.add(units[bit]);
    if (bit < bit_count(word)) in_word.add(units[bit]);
  }
  const std::vector<Bits> free_units(units.begin() + fixed, units.end());

  std::array passes{one_pass(from, element_bits, in_word), one_pass(to, element_bits, in_word)};
  std::vector<Bits> line_bases;
  for (int bit = bit_count(line); bit < length(units); ++bit) {
    const Bits basis = line_bases.emplace_back(next_line_basis(free_units, taken, passes));
    taken.add(basis);
    for (Span& pass : passes) pass.add(basis);
  }

  Layout staging;
  for (int bit = 0; bit < length(units); ++bit) {
    if (bit < fixed || taken.add(units[bit])) staging.offsets.bases.push_back(point_of(units[bit]));
  }
  for (const Bits basis : line_bases) staging.offsets.bases.push_back(point_of(basis));
  staging.offsets.repeats = {{divide_up(extents[1], atom[1]), {0, atom[1]}},
                             {divide_up(extents[0], atom[0]), {atom[0], 0}}};
  return staging;
}

}  // namespace warpkiln::layout
