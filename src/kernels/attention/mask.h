#pragma once

#include <functional>

#include "kernels/attention/band.h"
#include "kernels/attention/block_map.h"
#include "kernels/attention/jobs.h"

namespace warpkiln::kernels {

/// Which keys the queries of one job see, and so which blocks it visits.
///
/// The blocks are numbered: first those of the sink tokens, then from the first other key in the window of the job's
/// first query on. A block that would run past the sinks, or past its sequence into what is not its own, starts early
/// instead, so that no value beyond them is loaded. The band's two rules give both the mask within a block and the
/// blocks that need none. A user's mask narrows these by way of the block map. If the keys are split, a job has one run
/// of the blocks.
class AttentionMask {
 public:
  using Visit = std::function<void(const KeyBlock&)>;

  AttentionMask(const AttentionArguments& arguments, const Jobs& jobs, const Job& job);

  /// How many jobs share the blocks, if the keys are split.
  [[nodiscard]] lang::Value parts() const { return (blocks_ - 1) / part_blocks_ + 1; }

  /// Finds the last block with something to see, or any if there is none. It is visited first, and masked.
  KeyBlock open();
  /// The others that are partly hidden, and those that every query sees in full.
  void for_each_masked(const Visit& visit) const;
  void for_each_clear(const Visit& visit) const;

  /// The block's scores, with -inf for those that are hidden.
  [[nodiscard]] lang::Value hide(const lang::Value& scores, const KeyBlock& block) const;
  /// How many words of the job's block map are read.
  [[nodiscard]] lang::Value map_words() const { return (blocks_ - 1) / blocks_in_word + 1; }
  /// A word of the job's block map, as a tile of one element.
  [[nodiscard]] lang::Value map_word(const lang::Value& word) const;

 private:
  /// Of a block, those that each row sees by the rules. `begin` is undefined if it is sure to be 0.
  struct Columns {
    lang::Value begin, end;
  };

  [[nodiscard]] KeyBlock block(const lang::Value& number) const;
  [[nodiscard]] Columns columns_seen(const KeyBlock& block) const;
  [[nodiscard]] lang::Value cut_rows(const KeyBlock& block) const;
  [[nodiscard]] lang::Value seen_by_rule(const KeyBlock& block) const;
  [[nodiscard]] lang::Value read_map(const lang::Value& word) const;
  void for_each_mapped(int shift, const Visit& visit) const;

  const AttentionArguments& with_;
  const Jobs& jobs_;
  const Job& job_;
  int queries_, keys_;  ///< The extents of a block of scores.
  lang::Value seq_q_, seq_k_;
  ScoreFrame frame_;
  Band band_;
  lang::Value sinks_;  ///< The sink tokens in reach.
  lang::Value window_start_, sink_blocks_, blocks_, clear_begin_, clear_end_, opening_;
  lang::Value first_word_, last_clear_;  ///< With a block map: its first word that is not empty, and last clear block.
  lang::Value part_blocks_, begin_, end_;  ///< The length of a run, and the job's own.
};

}  // namespace warpkiln::kernels
