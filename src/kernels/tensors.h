// Declaring a kernel's tensors, and looking into the small ones.
#pragma once

#include <vector>

#include "ir/argument.h"
#include "lang/kernel.h"

namespace warpkiln::kernels {

/// Declares an argument whose sizes are all given at launch. If `aligned`, each row is contiguous, and starts and ends
/// at a multiple of 16 bytes.
lang::GlobalTensor array_argument(DType dtype, int rank, bool aligned = false);
/// The same for [batch, heads, length, dim].
lang::GlobalTensor heads_argument(DType dtype, int dim, bool aligned);

/// With its last two of four axes swapped.
ir::TensorArgument transposed(ir::TensorArgument tensor);

/// An index on an axis whose one element, if it has no more, serves every index.
lang::Value spread(const lang::GlobalTensor& tensor, int axis, const lang::Value& index);
/// One element of a small array, or a tile of them if an index is a tile. Each index is spread.
lang::Value element_of(const lang::GlobalTensor& tensor, const std::vector<lang::Value>& indices);

}  // namespace warpkiln::kernels
