// A layout says which element of a tile each place holds: a register of a lane of a warp, or an offset in shared
// memory.
//
// Take a 16 x 24 accumulator in one warp. Each bit of the register and of the lane number has a basis, a (row, column):
//
//   register bits  (0,1) (8,0)                      repeated 3 times, (0,8) apart
//   lane bits      (0,2) (0,4) (1,0) (2,0) (4,0)
//
// Register 6 is 1 x 4 + 0b10: the second repeat, and basis (8,0). Lane 5 is 0b00101: bases (0,2) and (1,0). The bases
// are combined by xor, which gives (9,2) in the 16 x 8 atom, and the repeat is added: the element is (9,10).
//
// So the atom is a linear map over GF(2), which covers fragments and swizzles alike, and the repeats free the extents
// from being powers of two. A zero basis or step means that places hold copies.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

namespace warpkiln::layout {

/// A row and a column, or a number of each.
using Point = std::array<int, 2>;

struct Repeat {
  int count = 1;
  Point step{};  ///< A whole number of atoms.
  bool operator==(const Repeat&) const = default;
};

/// One coordinate of a place. Its low bits choose among `bases`; the rest counts through `repeats`, first one fastest.
struct Dimension {
  std::vector<Point> bases;
  std::vector<Repeat> repeats;

  [[nodiscard]] int size() const;
  /// The element at `index` when every other coordinate of the place is 0.
  [[nodiscard]] Point at(int index) const;
  bool operator==(const Dimension&) const = default;
};

/// A tile in registers uses the first three dimensions, and a tile in shared memory uses `offsets`.
struct Layout {
  Dimension registers, lanes, warps, offsets;
  int padding = 0;  ///< Unused elements after each atom in shared memory.
  bool operator==(const Layout&) const = default;
};

/// The first rule that a layout breaks, if any: its bases span the atom, its repeats lay atoms edge to edge, and shared
/// memory holds no copies. All other functions take layouts that have no flaw.
std::optional<std::string_view> find_flaw(const Layout& layout);

/// The extents that the bases span: powers of two.
Point atom_shape(const Layout& layout);
/// The extents that the whole layout covers.
Point shape(const Layout& layout);

Point element_at(const Layout& layout, int register_index, int lane, int warp);
/// Where a shared layout keeps `element`, in elements, padding included.
int offset_of(const Layout& shared, Point element);
/// The elements that a shared layout takes up, padding included.
int footprint(const Layout& shared);

/// Whether each place holds the same element in both, however the two are written.
bool equivalent(const Layout& first, const Layout& second);

/// The same places, with rows and columns exchanged.
Layout transpose(const Layout& layout);

/// The layout of a smaller tile in which each place holds its element's coordinates modulo `extents`: the result of a
/// reduction, or the source of a broadcast. Lanes and warps may come to hold copies; copies among registers are
/// dropped.
Layout fold(const Layout& layout, Point extents);
/// Whether a layout can say that: each extent is a power of two within the atom, or cuts a repeat into equal parts.
bool can_fold(const Layout& layout, Point extents);

/// How many consecutive columns each lane holds in consecutive registers, starting at a multiple of that power of two.
int run_length(const Layout& layout);
/// A layout with runs of up to `wanted` columns that shuffles can reach from `layout`: what a wide store needs.
Layout with_longer_runs(const Layout& layout, int wanted);

/// A tile in shared memory as panels of rows of `width_bytes` (16, 32, 64 or 128), all rows of one panel first. The
/// 16-byte chunks of a row are exchanged so that 8 rows of one chunk column fall in different banks. The
/// extents are rounded up to whole atoms of 8 rows by one panel.
Layout swizzled(Point extents, int element_bytes, int width_bytes);

}  // namespace warpkiln::layout
