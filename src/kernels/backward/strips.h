// Where a sweep's work lies.
#pragma once

#include <vector>

#include "kernels/backward/sweep_arguments.h"

namespace warpkiln::kernels {

/// One sequence's queries or keys. They start at 0 unless the batch is ragged.
struct TokenRun {
  lang::Value start = 0, length = 0;
};

/// Some rows of one head: queries, or in a transposed sweep keys. `other` is what they meet.
struct Strip {
  lang::Value batch = 0, head = 0;
  lang::Value number = 0;  ///< Among the head's.
  lang::Value row = 0, column = 0;
  TokenRun own{}, other{};
};

/// The others in one step: those from `first` on, but for any before `begin` or from `end` on.
struct Meeting {
  lang::Value first, begin, end;
};

/// The first three coordinates of a tile in q, k, v, dO or a gradient.
struct RowPlace {
  lang::Value view, head, row;

  [[nodiscard]] std::vector<lang::Value> at(const lang::Value& column) const { return {view, head, row, column}; }
};

class Strips {
 public:
  explicit Strips(const SweepArguments& arguments);

  [[nodiscard]] lang::Value count() const { return all_heads_ * in_head_ * with_.sweep.splits(); }
  [[nodiscard]] Strip locate(const lang::Value& ticket) const;
  [[nodiscard]] Strip numbered(const lang::Value& batch, const lang::Value& head, const lang::Value& number) const;
  /// The strip at a given row of a sequence. It has no number.
  [[nodiscard]] Strip from_row(const lang::Value& batch, const lang::Value& head, const lang::Value& row) const;

  /// The query heads in each group.
  [[nodiscard]] lang::Value group() const { return with_.q.size(1) / with_.k.size(1); }

  /// Rows past the end of a ragged sequence hold anything.
  [[nodiscard]] RowPlace rows_of(const Strip& strip, const TokenRun& run, const lang::Value& head,
                                 const lang::Value& row) const;
  /// Rows outside the sequence are 0: they have no weight, but 0 * NaN is not 0.
  [[nodiscard]] RowPlace others(const Strip& strip, const lang::Value& head, const Meeting& meeting) const;
  [[nodiscard]] RowPlace output(const Strip& strip) const;

 private:
  const SweepArguments& with_;
  bool ragged_, transposed_;
  lang::GlobalTensor own_;  ///< q or k.
  lang::Value all_heads_, in_head_;
};

}  // namespace warpkiln::kernels
