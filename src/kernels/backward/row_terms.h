// The two numbers that the sweeps need of each query, and the gradient of the sink logits, which needs no more.
#pragma once

#include <optional>

#include "kernels/attention.h"

namespace warpkiln::kernels {

/// A head's row terms are padded to a multiple of this, so that they can be read several at a time.
inline constexpr int row_terms_alignment = 4;

struct RowTermsProblem {
  DType dtype = DType::bf16;  ///< Of q.
  DType out_dtype = DType::bf16, d_out_dtype = DType::bf16;
  bool aligned = true;  ///< Of out, dO and the copy, in the sense of `AttentionProblem::aligned`.
  std::optional<DType> q_starts;
  int warps = 4;
};

/// Each but the last has the forward's four axes. Those of one number for each query are f32.
struct RowTermsOperands {
  ir::TensorArgument out, d_out, lse;
  ir::TensorArgument d_lse;  ///< All sizes are 0 if there is none.
  /// Receive the LSE, or +inf if the row sees nothing, and the sum of dO * O less dLSE.
  ir::TensorArgument references, deltas;
  bool in_base_2 = false;   ///< Of the references, for sweeps whose problem does not change scores.
  ir::TensorArgument copy;  ///< Receives dO in q's type, unless its sizes are 0.
  ir::TensorArgument q_starts;
};

ir::Kernel row_terms_kernel(const RowTermsProblem& problem);
AttentionLaunch row_terms_launch(const RowTermsProblem& problem, const RowTermsOperands& operands);

/// It runs after the kernel above. The logits and their gradient are [heads].
ir::Kernel sink_gradient_kernel(DType logits_dtype, DType gradient_dtype, int warps);
AttentionLaunch sink_gradient_launch(const RowTermsOperands& operands, const ir::TensorArgument& logits,
                                     ir::TensorArgument gradient);

}  // namespace warpkiln::kernels
