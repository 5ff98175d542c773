#pragma once

#include "kernels/score_frame.h"
#include "kernels/tickets.h"

namespace warpkiln::kernels {

/// One tile of the output.
struct Job {
  Tickets::Ticket ticket{0, 0};
  lang::Value batch = 0, head = 0, kv_head = 0;
  lang::Value tile = 0;  ///< Among the head's.
  lang::Value row = 0, column = 0;
  lang::Value q_end = 0, seq_q = 0, k_start = 0, seq_k = 0;  ///< Set only in a ragged batch.
};

/// The keys of one step: those from `key` on, but for any before `begin` or from `end` on.
struct KeyBlock {
  lang::Value key, begin, end;
};

/// Numbers the jobs of a call, and says where their tiles lie. `find_sequence` numbers those of a ragged batch.
class Jobs {
 public:
  explicit Jobs(const AttentionArguments& arguments);

  [[nodiscard]] lang::Value count() const { return all_heads_ * tiles_ * splits_; }
  [[nodiscard]] Job locate(const Tickets::Ticket& ticket) const;
  [[nodiscard]] Job at(const lang::Value& batch, const lang::Value& head, const lang::Value& tile) const;
  /// A job whose stores are dropped.
  [[nodiscard]] Job idle() const;

  [[nodiscard]] lang::Value seq_q(const Job& job) const;
  [[nodiscard]] lang::Value seq_k(const Job& job) const;
  [[nodiscard]] ScoreFrame frame(const Job& job) const;

  // Coordinates. Only the values are sure to be 0 outside the block: a hidden key's weight is 0, but 0 * NaN is not.
  using Place = std::vector<lang::Value>;
  [[nodiscard]] Place in_q(const Job& job) const;
  [[nodiscard]] Place in_k(const Job& job, const KeyBlock& block) const;
  [[nodiscard]] Place in_v(const Job& job, const KeyBlock& block) const;
  /// In out or the LSE.
  [[nodiscard]] Place in_out(const Job& job) const;

 private:
  [[nodiscard]] lang::Value kv_batch(const Job& job) const;
  [[nodiscard]] lang::Value column(const Job& job) const { return splits_ > 1 ? job.column : 0; }

  const AttentionArguments& arguments_;
  int splits_;
  lang::Value all_heads_, tiles_;
};

}  // namespace warpkiln::kernels
