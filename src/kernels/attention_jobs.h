#pragma once

#include "kernels/attention_arguments.h"
#include "kernels/tickets.h"

namespace warpkiln::kernels {

/// One tile of the output.
struct Job {
  Tickets::Ticket ticket{0, 0};
  lang::Value batch = 0, head = 0, kv_head = 0;
  lang::Value tile = 0;  ///< Among the head's.
  lang::Value row = 0, column = 0;
  lang::Value q_end = 0, seq_q = 0, k_end = 0, seq_k = 0;  ///< Set only in a ragged batch.
};

/// Numbers the jobs of a call.
///
/// In a ragged batch, sequence b has the tiles from `start(b) / queries + b` on. That leaves room for all of them
/// without a running sum, and some tiles have no rows. The tokens past the last sequence are one more, with no keys.
class Jobs {
 public:
  explicit Jobs(const AttentionArguments& arguments);

  [[nodiscard]] lang::Value count() const { return all_heads_ * tiles_ * splits_; }
  [[nodiscard]] Job locate(const Tickets::Ticket& ticket) const;
  [[nodiscard]] Job at(const lang::Value& batch, const lang::Value& head, const lang::Value& tile) const;
  /// A job whose loads give zeros and whose stores are dropped.
  [[nodiscard]] Job idle() const;

  [[nodiscard]] Rows queries(const Job& job) const;
  [[nodiscard]] Rows keys(const Job& job) const;
  /// The position of the sequence's first query, an i64.
  [[nodiscard]] lang::Value first_position(const Job& job) const;

 private:
  void find_sequence(Job& job) const;

  const AttentionArguments& arguments_;
  int splits_;
  lang::Value all_heads_, tiles_;
};

}  // namespace warpkiln::kernels
