#pragma once

#include <functional>

#include "kernels/attention/weighted_sum.h"
#include "lang/kernel.h"

namespace warpkiln::kernels {

/// What to subtract from scores: 0 in a row that has seen nothing, since -inf minus -inf is NaN.
lang::Value finite(const lang::Value& reference);

/// A softmax over each row of a tile, taken a block of columns at a time. It gives weights relative to a reference
/// score for each row, and keeps their sum to divide by at the end.
///
/// e4m3 reaches from 2^-9 only to 448, so weights that will be rounded to it are kept near the top of that range.
class Softmax {
 public:
  enum class Pace : std::uint8_t {
    /// The reference is the running maximum, and is subtracted before anything else. Right for any scores.
    careful,
    /// The reference is the maximum of the first block in which the row sees anything, and one multiply-add both scales
    /// and subtracts. That can overflow or vanish, so heed `doubtful` at the end.
    fast,
  };

  struct Options {
    Pace pace;
    DType weight_dtype;
    int sum_columns;
    bool fuses_scale = false;  ///< At the careful pace, for 16-bit weights and one scale.
  };

  /// Of rows that weigh nothing in particular, and raise no doubt.
  Softmax(const Options& options, const lang::Value& scale, int rows);

  /// For the blocks from the next `start` on.
  void set_scale(const lang::Value& scale);

  /// Sets the hidden scores of a block to -inf. Empty for a block without a mask.
  using Hide = std::function<lang::Value(const lang::Value& scores)>;

  /// Makes f32 weights into what the second dot takes.
  using Prepare = std::function<lang::Value(const lang::Value& weights)>;

  /// The weights of the first block of unscaled scores.
  lang::Value start(const lang::Value& scores, const Hide& hide, const Prepare& prepare);
  /// The weights of a later block. Where the reference moves, `weighted` is scaled to match.
  lang::Value add(const lang::Value& scores, const Hide& hide, const Prepare& prepare, WeightedSum& weighted);

  struct Result {
    lang::Value out, log_sum_exp;
    lang::Value doubtful;   ///< True somewhere in each row that the fast pace may have got wrong.
    lang::Value top, mass;  ///< At the careful pace, as in `Merge::Part`. They leave out the extra score.
  };
  /// `extra_score`, if defined, is one more scaled score for each row, which has no value. The output is multiplied by
  /// `gain`, if that is defined.
  [[nodiscard]] Result finish(const WeightedSum& weighted, const lang::Value& extra_score,
                              const lang::Value& gain) const;

 private:
  struct Weighed {
    lang::Value weights;
    lang::Value shrink;  ///< The factor for what has been weighed so far.
  };

  [[nodiscard]] bool fuses_scale() const;
  /// Where the scale is fused, the part of it that the scores and their reference still lack.
  [[nodiscard]] lang::Value unit() const;
  /// Unscaled scores, as the careful pace compares them with its reference.
  [[nodiscard]] lang::Value in_units(lang::Value scores) const;
  [[nodiscard]] lang::Value weigh(const lang::Value& scores, const lang::Value& reference) const;
  [[nodiscard]] lang::Value fast_reference(const lang::Value& scores) const;
  /// `old` is the reference before this block raised it.
  [[nodiscard]] Weighed weigh_carefully(lang::Value seen, const lang::Value& old) const;
  lang::Value add_carefully(const lang::Value& scores, const Hide& hide, WeightedSum& weighted);
  lang::Value add_fast(const lang::Value& scores, const Hide& hide, const Prepare& prepare, WeightedSum& weighted);
  lang::Value add_in_f16_range(lang::Value weights, lang::Value sums, WeightedSum& weighted);
  lang::Value add_in_e4m3_range(const lang::Value& weights, lang::Value sums, const Prepare& prepare,
                                WeightedSum& weighted);
  lang::Value raise_reference(const lang::Value& rows, const lang::Value& power);
  [[nodiscard]] bool is_narrow() const { return options_.weight_dtype == DType::e4m3; }

  Options options_;
  lang::Value scale_;
  lang::Value reference_;  ///< A score `in_units`. At the fast pace a scaled one, times log2(e), less any lift.
  lang::Value sums_;
};

}  // namespace warpkiln::kernels
