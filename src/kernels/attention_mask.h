#pragma once

#include "lang/kernel.h"

namespace warpkiln::kernels {

/// Which keys each query sees. One rule, `reach`, gives both the mask inside a block and the blocks worth visiting.
struct AttentionMask {
  bool causal;
  int queries, keys;  ///< The extents of a block of scores.
  lang::Value seq_q, seq_k, diagonal;

  /// For the tile of queries from `row` on, the blocks that must be visited: at least one, so that each row is written.
  [[nodiscard]] lang::Value blocks(const lang::Value& row) const;
  /// How many of those, from key 0 on, all its queries see in full.
  [[nodiscard]] lang::Value clear_blocks(const lang::Value& row) const;
  /// The block of scores at `row` and `key`, with -inf for those that are hidden.
  [[nodiscard]] lang::Value hide(const lang::Value& scores, const lang::Value& row, const lang::Value& key) const;

  /// Whether a block other than a tile's last can be partly hidden.
  [[nodiscard]] bool hides_inner_keys() const { return causal; }

  /// How many keys the queries before `row_end` see among them.
  [[nodiscard]] lang::Value reach(const lang::Value& row_end) const;
};

}  // namespace warpkiln::kernels
