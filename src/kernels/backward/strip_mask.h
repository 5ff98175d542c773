#pragma once

#include <functional>

#include "kernels/attention/band.h"
#include "kernels/attention/block_map.h"
#include "kernels/attention/score_frame.h"
#include "kernels/backward/strips.h"

namespace warpkiln::kernels {

/// Which others a strip sees, and so which it meets. Meetings are numbered: first those with sink tokens, if the others
/// are keys, and then along the band. One that would run past the sinks or a ragged sequence starts early instead.
class StripMask {
 public:
  using Visit = std::function<void(const Meeting&)>;

  StripMask(const SweepArguments& arguments, const Strip& strip);

  /// The meetings in a query head that are partly hidden, and those that each real row sees in full.
  void for_each_masked(const lang::Value& head, const Visit& visit) const;
  void for_each_clear(const lang::Value& head, const Visit& visit) const;
  /// False only if the band and the sinks hide all of a meeting.
  [[nodiscard]] lang::Value may_see(const Meeting& meeting) const;

  /// Of the scores in a query head. Unless the sweep is transposed, it is the same for every `first` of the others.
  [[nodiscard]] ScoreFrame frame(const lang::Value& head, const lang::Value& first) const;
  /// The first key of a meeting's scores.
  [[nodiscard]] lang::Value key(const Meeting& meeting) const { return transposed_ ? strip_.row : meeting.first; }
  /// False also in rows past the end of the sequence.
  [[nodiscard]] lang::Value seen(const lang::Value& head, const Meeting& meeting) const;

  [[nodiscard]] lang::Value map_words() const { return (meetings_ + (blocks_in_word - 1)) / blocks_in_word; }
  /// A word of the strip's block map, as a tile of one element.
  [[nodiscard]] lang::Value map_word(const lang::Value& head, const lang::Value& word) const;

 private:
  [[nodiscard]] Meeting meeting(const lang::Value& number) const;
  void for_each_mapped(const lang::Value& head, int shift, const Visit& visit) const;

  const SweepArguments& with_;
  const Strip& strip_;
  bool transposed_;
  int rows_, step_;
  lang::Value seq_q_, seq_k_, position_;
  Band band_;  ///< Its rows are the strip's.
  lang::Value sinks_, sinks_met_, band_begin_, band_end_;
  lang::Value sink_meetings_, meetings_, clear_begin_, clear_end_;
};

}  // namespace warpkiln::kernels
