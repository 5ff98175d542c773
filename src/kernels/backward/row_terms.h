// The two numbers that the sweeps need of each query, and the gradient of the sink logits, which needs no more.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ir/ir.h"
#include "kernels/argument_list.h"

namespace warpkiln::kernels {

/// A run of row terms can be read from a multiple of this on. A ragged batch's runs start anywhere, so its batch axis
/// has this many copies of them, and copy `n` is `n` places further on.
inline constexpr int row_terms_alignment = 4;

/// The dense shape of the references or the deltas, for a q of these sizes.
std::array<std::int64_t, 3> row_terms_shape(const ir::TensorArgument& q, bool ragged);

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
  bool in_base_2 = false;      ///< Of the references, for sweeps whose problem does not change scores.
  ir::TensorArgument copy;     ///< Receives dO in q's type, unless its sizes are 0.
  ir::TensorArgument cleared;  ///< Aligned f32 with the rows of the deltas. It receives zeros, unless its sizes are 0.
  ir::TensorArgument q_starts;
};

ir::Kernel row_terms_kernel(const RowTermsProblem& problem);
Launch row_terms_launch(const RowTermsProblem& problem, const RowTermsOperands& operands);

/// It runs after the kernel above. The logits and their gradient are [heads].
ir::Kernel sink_gradient_kernel(DType logits_dtype, DType gradient_dtype, int warps);
Launch sink_gradient_launch(const RowTermsOperands& operands, const ir::TensorArgument& logits,
                            ir::TensorArgument gradient);

}  // namespace warpkiln::kernels
