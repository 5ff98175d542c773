#include "cli/layout/names.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "ir/text.h"
#include "layout/staging.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::cli {
namespace {

using layout::Layout;
using layout::Point;

constexpr int max_drawn_extent = 512;

// Each of these rounds the extents up to whole atoms.

/// NVIDIA's fragments: a lane holds `run` columns, a quad holds four runs of a row, and a warp eight rows.
Layout quads(int run) {
  Layout layout{.lanes = {{{0, run}, {0, 2 * run}, {1, 0}, {2, 0}, {4, 0}}}};
  for (int column = 1; column < run; column *= 2) layout.registers.bases.push_back({0, column});
  return layout;
}

Layout in_rows_of_warps(Layout atom, Point extents) {
  const int width = atom_shape(atom)[1];
  atom.registers.repeats = {{divide_up(extents[1], width), {0, width}}};
  atom.warps.repeats = {{divide_up(extents[0], 16), {16, 0}}};
  return atom;
}

Layout accumulator(Point extents, int /*element_bits*/) {
  Layout atom = quads(2);
  atom.registers.bases.push_back({8, 0});
  return in_rows_of_warps(atom, extents);
}

Layout wide_store(Point extents, int element_bits) {
  const int run = layout::widest_access_bits / element_bits;
  return with_longer_runs(accumulator({extents[0], round_up(extents[1], 2 * run)}, element_bits), run);
}

Layout a_operand(Point extents, int element_bits) {
  const int run = 32 / element_bits;
  Layout atom = quads(run);
  atom.registers.bases.insert(atom.registers.bases.end(), {{8, 0}, {0, 4 * run}});
  return in_rows_of_warps(atom, extents);
}

Layout b_operand(Point extents, int element_bits) {
  const int run = 32 / element_bits;
  Layout layout = transpose(quads(run));
  layout.registers.bases.push_back({4 * run, 0});
  layout.registers.repeats = {{divide_up(extents[1], 8), {0, 8}}, {divide_up(extents[0], 8 * run), {8 * run, 0}}};
  return layout;
}

Layout row_major(Point extents, int /*element_bits*/) {
  const int columns = std::max(extents[1], 2);
  return {.offsets = {{}, {{columns, {0, 1}}, {extents[0], {1, 0}}}}};
}

template <int WidthBytes>
Layout swizzle(Point extents, int element_bits) {
  return layout::swizzled(extents, element_bits / 8, WidthBytes);
}

struct Named {
  std::string_view name;
  Layout (*make)(Point extents, int element_bits);
};

constexpr std::array named{
    Named{"accumulator", accumulator}, Named{"wide-store", wide_store},    Named{"a-operand", a_operand},
    Named{"b-operand", b_operand},     Named{"row-major", row_major},      Named{"swizzle-32", swizzle<32>},
    Named{"swizzle-64", swizzle<64>},  Named{"swizzle-128", swizzle<128>},
};

bool is_written_out(std::string_view text) { return text.find('(') != std::string_view::npos; }

Layout read_written_layout(std::string_view text) {
  Layout layout;
  try {
    layout = ir::parse_layout(text);
  } catch (const ArgumentError& error) {
    fail<ArgumentError>("in the layout \"{}\", {}", text, error.what());
  }
  if (const auto flaw = find_flaw(layout)) fail<ArgumentError>("in the layout \"{}\", {}", text, *flaw);
  require(layout.lanes.size() <= 64, "a layout may have at most 64 lanes, not {}", layout.lanes.size());
  return layout;
}

Layout read_layout(std::string_view text, Point extents, int element_bits) {
  if (is_written_out(text)) return read_written_layout(text);
  const bool transposed = text.ends_with(".T");
  for (const auto& [name, make] : named) {
    if (name != text.substr(0, text.size() - (transposed ? 2 : 0))) continue;
    return transposed ? transpose(make({extents[1], extents[0]}, element_bits)) : make(extents, element_bits);
  }
  fail<ArgumentError>("there is no layout named \"{}\"; the names are {}", text, layout_names());
}

}  // namespace

std::string layout_names() {
  std::string names;
  for (const Named& entry : named) names += fmt::format("{}{}", names.empty() ? "" : ", ", entry.name);
  return names;
}

std::vector<Layout> read_layouts(std::span<const std::string> texts, std::optional<Point> extents, int element_bits) {
  Point least{1, 1};
  for (const std::string& text : texts) {
    const Point atom = shape(read_layout(text, {1, 1}, element_bits));
    least = {std::max(least[0], atom[0]), std::max(least[1], atom[1])};
  }
  const Point wanted = extents.value_or(least);
  require(std::max(wanted[0], wanted[1]) <= max_drawn_extent, "at most {0} x {0} can be drawn, not {1} x {2}",
          max_drawn_extent, wanted[0], wanted[1]);

  std::vector<Layout> layouts;
  for (const std::string& text : texts) {
    const Point found = shape(layouts.emplace_back(read_layout(text, wanted, element_bits)));
    require(found == wanted, "the layout \"{}\" cannot be {} x {}, but can be {} x {}", text, wanted[0], wanted[1],
            found[0], found[1]);
  }
  return layouts;
}

}  // namespace warpkiln::cli
