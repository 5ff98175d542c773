#pragma once

#include "kernels/attention/score_arguments.h"

namespace warpkiln::kernels {

/// The scores of one sequence that `causal` and `window` leave visible, sink tokens aside. Rows are queries and columns
/// keys, unless it has been transposed.
class Band {
 public:
  /// `position` is that of query 0.
  Band(const ScoreArguments& arguments, const lang::Value& position, const lang::Value& seq_q,
       const lang::Value& seq_k);

  /// The first column that a row sees.
  [[nodiscard]] lang::Value start(const lang::Value& row) const;
  /// The end of the columns that the rows before `row_end` see.
  [[nodiscard]] lang::Value reach(const lang::Value& row_end) const;
  /// An i64 column as an i32, moved closer if no row could tell.
  [[nodiscard]] lang::Value near(const lang::Value& column) const;
  [[nodiscard]] Band transposed() const;

 private:
  bool has_left_, has_right_;
  lang::Value rows_, columns_;
  lang::Value left_edge_, right_edge_;  ///< Row 0's first and last column.
};

}  // namespace warpkiln::kernels
