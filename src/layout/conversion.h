#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "layout/layout.h"

namespace warpkiln::layout {

// The steps of a plan act on each lane's list of registers, one element in each. A word is 32 bits of consecutive
// registers, or one register if elements are that wide or wider.

/// Register `i` of the new list is register `from[i]` of the old, which may be shorter or longer. Within a word this
/// is a byte permute.
struct Rename {
  std::vector<int> from;
};

/// Lanes with an odd number of bits in `lane & lane_mask` rename; the others keep their list.
struct RenameInSomeLanes {
  int lane_mask = 0;
  std::vector<int> from;
};

/// Each lane takes word `w` from the lane `lane_map(lane) ^ lane_xor[w]`, where `lane_map` is the xor of
/// `lane_bases[bit]` over the lane's set bits. A word that every lane takes from itself costs nothing. The list
/// is whole words by then.
struct Shuffle {
  std::vector<int> lane_bases;
  std::vector<int> lane_xor;
};

/// How many words do cost a shuffle.
int moved_words(const Shuffle& shuffle);

inline int registers_per_word(int element_bits) { return element_bits < 32 ? 32 / element_bits : 1; }

using Step = std::variant<Rename, RenameInSomeLanes, Shuffle>;

/// Either steps within each warp, or a store to shared memory in the layout `staging`, a barrier and a load. Up to
/// 16 bytes of either layout's runs lie together and aligned in `staging`.
struct Plan {
  std::vector<Step> steps;
  std::optional<Layout> staging;
};

/// The cheapest way found to move a tile from one layout to another, worked out from the two maps alone.
Plan plan_conversion(const Layout& from, const Layout& to, int element_bits);

}  // namespace warpkiln::layout
