#pragma once

#include "kernels/attention/arguments.h"
#include "kernels/attention/score_frame.h"
#include "kernels/tickets.h"

namespace warpkiln::kernels {

/// One tile of the output, or if the keys are split, one part of it.
struct Job {
  Tickets::Ticket ticket{0, 0};
  lang::Value batch = 0, kv_head = 0;
  lang::Value head = 0;  ///< The first, if heads are packed.
  lang::Value tile = 0;  ///< Among the head's.
  lang::Value row = 0;   ///< The first query.
  lang::Value column = 0;
  lang::Value q_end = 0, seq_q = 0, k_start = 0, seq_k = 0;  ///< Set only where sequences differ in them.
  lang::Value part = 0, parts = 1;
};

/// The keys of one step: those from `key` on, but for any before `begin` or from `end` on.
struct KeyBlock {
  lang::Value key, begin, end;
};

/// Numbers the jobs of a call, and says where their tiles lie. `find_sequence` numbers those of a ragged batch.
class Jobs {
 public:
  explicit Jobs(const AttentionArguments& arguments);

  [[nodiscard]] lang::Value count() const { return all_heads_ * tiles_ * (parts_ * splits_); }
  /// All but `parts`, which the mask decides.
  [[nodiscard]] Job locate(const Tickets::Ticket& ticket) const;
  [[nodiscard]] Job at(const lang::Value& batch, const lang::Value& head, const lang::Value& tile) const;
  /// Jobs that share out a tile's columns have numbers in a row.
  [[nodiscard]] lang::Value first_column(const lang::Value& number) const;
  /// A job whose stores are dropped.
  [[nodiscard]] Job idle() const;

  [[nodiscard]] lang::Value seq_q(const Job& job) const;
  [[nodiscard]] lang::Value seq_k(const Job& job) const;
  /// How many of the tile's rows belong to the output.
  [[nodiscard]] lang::Value real_rows(const Job& job) const;
  [[nodiscard]] ScoreFrame frame(const Job& job) const;

  /// How many parts there is room for.
  [[nodiscard]] lang::Value most_parts(const Job& job) const;
  /// Where on the first axis of `part_outs` and `part_weights` those are, and the way back.
  [[nodiscard]] lang::Value slot_of(const Job& job) const;
  [[nodiscard]] Job in_slot(const lang::Value& slot) const;

  // Only the values are sure to be 0 outside the block: a hidden key's weight is 0, but 0 * NaN is not.
  [[nodiscard]] lang::Place in_q(const Job& job) const;
  [[nodiscard]] lang::Place in_k(const Job& job, const KeyBlock& block) const;
  [[nodiscard]] lang::Place in_v(const Job& job, const KeyBlock& block) const;
  [[nodiscard]] lang::Place in_out(const Job& job) const { return in_results(job, column(job)); }
  /// The LSE has one column, so of the tiles that share a row only the first writes it.
  [[nodiscard]] lang::Place in_lse(const Job& job) const { return in_results(job, splits_ > 1 ? job.column : 0); }
  [[nodiscard]] lang::Value column(const Job& job) const { return splits_ > 1 ? job.column : shift(job); }

 private:
  [[nodiscard]] lang::Value cached_keys(const lang::Value& batch) const;
  [[nodiscard]] lang::Value kv_batch(const Job& job) const;
  [[nodiscard]] lang::Value shift(const Job& job) const;
  [[nodiscard]] lang::Place in_results(const Job& job, const lang::Value& column) const;
  [[nodiscard]] lang::Place with_packed_heads(const lang::Coordinates& start) const;
  [[nodiscard]] lang::Place in_cache(const Job& job, const KeyBlock& block, const lang::Value& column) const;

  const AttentionArguments& with_;
  const AttentionProblem& problem_ = with_.problem;
  int splits_ = value_splits(problem_, with_.schedule);  ///< Of the output's columns.
  int packed_ = with_.schedule.packed_heads;
  int queries_ = with_.schedule.tile_queries();
  lang::Value heads_, all_heads_;  ///< Those that are packed together count as one.
  lang::Value tiles_;
  lang::Value parts_;  ///< That each tile has numbers for. The others are in a `PartList`.
};

}  // namespace warpkiln::kernels
