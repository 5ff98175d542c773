#pragma once

#include <vector>

#include "kernels/matmul/jobs.h"

namespace warpkiln::kernels {

/// The sums of one tile.
struct MatmulSums {
  std::vector<lang::Value> pieces;  ///< [outputs, tokens], with a piece of the tokens in each.
  lang::Value unit{};               ///< If defined, each row is yet to be multiplied by this power of two.
};

/// What the loops along the contraction load, and the rings that it comes through.
class MatmulTiles {
 public:
  explicit MatmulTiles(const MatmulArguments& arguments);

  [[nodiscard]] MatmulSums zeros() const;
  [[nodiscard]] lang::Value weights(const MatmulJob& job, const lang::Value& k, int contraction) const;
  [[nodiscard]] lang::Value x(const MatmulJob& job, int piece, const lang::Value& k, int contraction) const;
  /// False for the tokens past the last group.
  [[nodiscard]] lang::Value has_expert(const MatmulJob& job) const;

  const MatmulArguments& with;
  const int piece_tokens;
  lang::Ring scale_ring;  ///< Undefined if the schedule has none.

 private:
  lang::Ring weight_ring_, x_ring_;
};

}  // namespace warpkiln::kernels
