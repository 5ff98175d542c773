// A tile is a grid of fragments, each one cooperative matrix of sums, in the order that the device was found to have.
// Without cooperative matrices a fragment is one element a lane. The warps share out the strips of rows.
//
// So a tile's place in registers follows from its shape, and sums stay there from one dot to the next.
//
// Where a tile does not fill its fragments, each place holds the element at its coordinates modulo the extents. A lane
// keeps no copies where such an extent is a power of two: a column of row maxima takes a register for each of its rows.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "passes/gpu/lanes/lowering.h"
#include "support/integers.h"
#include "target/vulkan.h"

namespace warpkiln::passes::subgroups {

using lanes::Index;
using lanes::Lowering;

/// A lane's registers go by strip, then by fragment along the strip, then by element.
struct Grid {
  int sharing;  ///< The warps that hold different strips. The others hold copies.
  int strips;   ///< In each warp.
  int across;
  layout::Point span;                  ///< Within a fragment, elements this far apart are copies.
  std::vector<layout::Point> offsets;  ///< Of a lane's elements of a fragment, from its first.

  [[nodiscard]] int each() const { return length(offsets); }
  [[nodiscard]] int registers() const { return strips * across * each(); }
  [[nodiscard]] int first_of(int strip, int fragment) const { return (strip * across + fragment) * each(); }
  /// The one among `offsets` that holds the element at this offset, or a copy of it.
  [[nodiscard]] int element_at(layout::Point offset) const;
};

/// The element in one register.
struct Place {
  Index row, column;
  Index is_first;  ///< Whether it is the one copy that should be written.
};

class Fragments {
 public:
  /// Fragments are the sums of `matrix`, if there is one.
  Fragments(Lowering& lowering, const std::optional<target::CooperativeShape>& matrix);

  Lowering& lowering;

  [[nodiscard]] layout::Point extents() const { return extents_; }
  [[nodiscard]] const layout::Dimension& lanes() const { return layout_.lanes; }
  [[nodiscard]] Grid grid(const ir::Shape& tile) const;
  /// What a value of the source becomes.
  [[nodiscard]] ir::Type lane_type(const ir::Type& type) const;

  [[nodiscard]] Index first_row(const Grid& grid, int strip) const;
  /// The row or column, within a fragment, of this lane's first element.
  [[nodiscard]] Index origin(int axis) const { return origin_.at(axis); }
  /// How many registers in a row hold neighbours in a row of the tile.
  [[nodiscard]] int run(const ir::Shape& tile) const;
  /// One for each register.
  [[nodiscard]] std::vector<Place> places(const ir::Shape& tile) const;
  /// Calls `write` with each element that this lane must write, where that is so.
  void write_each(const ir::Shape& tile, ir::Value vector,
                  const std::function<void(const Place&, ir::Value element)>& write) const;
  /// The same with two neighbours in a row at a time, for a tile of 16-bit floats whose width is even.
  void write_pairs(const ir::Shape& tile, ir::Value vector,
                   const std::function<void(const Place&, ir::Value pair)>& write) const;

  /// Shared memory that serves every caller with the same purpose, type and number, and so holds nothing for long.
  ir::Value scratch(std::string_view purpose, DType element, int count, int number = 0);
  /// Wherever a meeting may be needed. `drop_meetings` keeps those that are.
  void meet() const { lowering.meet(lanes::whole_block, lowering.team.warps); }

 private:
  layout::Layout layout_;
  layout::Point extents_ = layout::shape(layout_);
  std::array<Index, 2> origin_ = lowering.thread_point(layout_).at;
  std::map<std::tuple<std::string_view, DType, int>, ir::Value> scratch_;
};

/// Says where each thread is in a team of so many warps, which all else needs.
Lowering& with_team(Lowering& lowering, int warps);

/// Fills a new shared buffer before the kernel begins. `value` gives the `run` elements at an index.
ir::Value make_table(Lowering& lowering, DType element, int count, int run,
                     const std::function<ir::Value(ir::Builder&, Index)>& value);

}  // namespace warpkiln::passes::subgroups
