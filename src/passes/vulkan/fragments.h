// A tile is a grid of fragments. The warps share out its strips of rows, and each lane holds the same number of
// elements of every fragment. Which elements those are is known only at run time, since a cooperative matrix hides its
// order: a kernel finds out by loading a matrix of positions.
//
// So elementwise ops and broadcasts need no layout, and sums stay in registers from one dot to the next. Whatever
// depends on an element's place asks for its coordinates. Without cooperative matrices a fragment is one element a
// lane.
//
// Where a tile does not fill its fragments, each place holds the element at its coordinates modulo the extents. A
// column of row maxima is thus a whole fragment, the same in every column.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "passes/gpu/lanes/lowering.h"
#include "target/vulkan.h"

namespace warpkiln::passes::subgroups {

using lanes::Index;
using lanes::Lowering;

/// A lane's registers go by strip, then by fragment along the strip, then by element.
struct Grid {
  int sharing;  ///< The warps that hold different strips. The others hold copies.
  int strips;   ///< In each warp.
  int across;
  int each;  ///< Elements of a fragment in each lane.

  [[nodiscard]] int registers() const { return strips * across * each; }
  [[nodiscard]] int first_of(int strip, int fragment) const { return (strip * across + fragment) * each; }
};

/// The element in one register.
struct Place {
  Index row, column;
  Index is_first;  ///< Whether it is the one copy that should be written.
};

class Fragments {
 public:
  /// Fragments are the sums of `matrix`, if there is one.
  Fragments(Lowering& lowering, std::optional<target::CooperativeShape> matrix);

  Lowering& lowering;

  [[nodiscard]] layout::Point extents() const { return extents_; }
  [[nodiscard]] bool are_matrices() const { return are_matrices_; }
  [[nodiscard]] Grid grid(const ir::Shape& tile) const;
  /// What a value of the source becomes.
  [[nodiscard]] ir::Type lane_type(const ir::Type& type) const;

  [[nodiscard]] Index first_row(const Grid& grid, int strip) const;
  /// An element's row or column within its fragment.
  [[nodiscard]] Index within(int axis, int element) const { return within_.at(axis).at(element); }
  /// One for each register.
  [[nodiscard]] std::vector<Place> places(const ir::Shape& tile) const;
  /// Calls `write` with each element that this lane must write, where that is so.
  void write_each(const ir::Shape& tile, ir::Value vector,
                  const std::function<void(const Place&, ir::Value element)>& write) const;

  /// Shared memory that serves every caller with the same purpose and type, and so holds nothing for long.
  ir::Value scratch(std::string_view purpose, DType element, int count);
  void meet() const { lowering.meet(lanes::whole_block, lowering.team.warps); }
  /// Sets each element of a new shared buffer from its index, before the kernel begins.
  ir::Value make_table(DType element, int count, const std::function<ir::Value(ir::Builder&, Index)>& value) const;

 private:
  bool are_matrices_;
  layout::Point extents_;
  std::array<std::vector<Index>, 2> within_;
  std::map<std::pair<std::string_view, DType>, ir::Value> scratch_;
};

}  // namespace warpkiln::passes::subgroups
