#pragma once

#include <vector>

#include "kernels/matmul/matmul.h"
#include "lang/kernel.h"

namespace warpkiln::kernels {

/// The arguments of each of the matmul's kernels. `MatmulLaunch::arguments` passes them in the same order.
struct MatmulArguments {
  explicit MatmulArguments(const MatmulProgram& program);

  /// `count`, or 0 if the survey did not find what this kernel needs.
  [[nodiscard]] lang::Value if_needed(const lang::Value& count) const;

  const MatmulProgram& program;
  const MatmulProblem& problem;
  const MatmulSchedule& schedule;

  lang::GlobalTensor x, weights, scales;
  /// [first token, token, output], where element (i, j) is the output's row i + j. A store that starts at a negative
  /// token so leaves the rows of the group before alone. Without groups the first axis has length 1.
  lang::GlobalTensor out;
  lang::GlobalTensor x_scales, bias, group_offsets;
  lang::Value x_scale;
  lang::GlobalTensor counters;
  lang::GlobalTensor verdict;  ///< Of the survey: 1 if some row's scales lie too far apart to fold.
  /// i32 [expert, row, output]. Row 0 holds each output's reference, and each later one four scales, the first lowest.
  lang::GlobalTensor survey;
  lang::GlobalTensor wide_x;    ///< Where the kernel `widen` puts x.
  lang::GlobalTensor partials;  ///< f32 [split, output, token]
};

/// Of a length that is not negative, and may be close to 2^31.
lang::Value pieces_of(const lang::Value& length, const lang::Value& piece);

inline constexpr int scales_in_word = 4;

/// The tile that each of the kernels `widen` and `merge` gives to one block at a time.
inline constexpr layout::Point widen_tile{64, 128}, merge_tile{16, 64};

}  // namespace warpkiln::kernels
