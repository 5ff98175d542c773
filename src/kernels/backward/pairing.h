#pragma once

#include "kernels/backward/strips.h"

namespace warpkiln::kernels {

/// Q K^T or dO V^T, with a strip's own rows on the left.
class Pairing {
 public:
  struct Product {
    lang::Value scores;
    lang::Value others;  ///< The right factor, unless it came in slices.
  };

  static Pairing of_keys(const SweepArguments& arguments);
  static Pairing of_values(const SweepArguments& arguments);

  /// The left factor, for many products. Undefined if the schedule has slices.
  [[nodiscard]] lang::Value hold(const RowPlace& own) const;
  [[nodiscard]] Product multiply(const lang::Value& held, const RowPlace& own, const RowPlace& others) const;
  /// `count` columns of the right factor. `whole` is that factor, if the caller has it.
  [[nodiscard]] lang::Value columns_of(const lang::Value& whole, const RowPlace& others, const lang::Value& column,
                                       int count) const;

 private:
  Pairing(const SweepArguments& arguments, const lang::GlobalTensor& by_query, const lang::GlobalTensor& by_key,
          int dim);

  const SweepSchedule& schedule_;
  lang::GlobalTensor own_, other_;
  int width_;
  lang::Ring own_ring_, other_ring_, column_ring_;
};

}  // namespace warpkiln::kernels
