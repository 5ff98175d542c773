// A block map says which blocks of scores a user's mask leaves anything of. It is [batch*, heads*, tiles, words], in
// i32. A word has a bit for each of 16 blocks that is partly seen, and above those one for each that is wholly seen.
#pragma once

#include <cstdint>
#include <functional>

#include "kernels/attention/attention.h"
#include "lang/kernel.h"

namespace warpkiln::kernels {

inline constexpr int blocks_in_word = 16;
/// The shift that brings each half of a word down, and the mask that then leaves only that half.
inline constexpr int partly_seen = 0, wholly_seen = blocks_in_word;
inline constexpr int word_mask = (1 << blocks_in_word) - 1;

/// How many of a block's scores are seen, as a tile of one element, and how many there are in its real rows.
struct SeenScores {
  lang::Value seen, all;
};

/// The word that starts with block `first` of a tile's `blocks`, as a tile of one element.
lang::Value map_word_from(const lang::Value& first, const lang::Value& blocks,
                          const std::function<SeenScores(const lang::Value& block)>& count);

/// Of half a word that is not 0.
lang::Value highest_bit(const lang::Value& bits);
/// Visits the blocks that have a bit in one half of word number `word`, from the last to the first.
void for_each_block_in(const lang::Value& word, lang::Value bits,
                       const std::function<void(const lang::Value& block)>& visit);

struct MapExtents {
  int packed_heads = 1;
  std::int64_t tiles = 0;         ///< Of one head.
  std::int64_t whole_blocks = 0;  ///< That fit in the longest sequence that a tile could meet.
};

/// It is shared over the axes that nothing in the mask depends on.
ir::TensorArgument map_argument(void* data, const AttentionProblem& problem, const AttentionOperands& operands,
                                const MapExtents& extents);
void check_map_size(const ir::TensorArgument& map);

}  // namespace warpkiln::kernels
