// Where strips of keys add up their shares of dQ, and the kernel that turns those sums into dQ.
#pragma once

#include "ir/ir.h"
#include "kernels/argument_list.h"

namespace warpkiln::kernels {

/// Dense f32 with q's axes, or with the last two swapped. Both ways it has the same size, and the rows of the row
/// terms.
ir::TensorArgument query_sums_argument(void* data, const ir::TensorArgument& q, bool transposed);

struct QuerySumsProblem {
  DType dtype = DType::bf16;  ///< Of dQ, which is aligned.
  int width = 0;              ///< Of a tile that holds a head.
  bool transposed = false;
};

ir::Kernel query_sums_kernel(const QuerySumsProblem& problem);
Launch query_sums_launch(const ir::TensorArgument& sums, const ir::TensorArgument& d_q, double scale);

}  // namespace warpkiln::kernels
