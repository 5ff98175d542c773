// Copies tokens to a cache or to a tensor of their own shape. On the way they may be rotated, scaled and converted.
#pragma once

#include <cstdint>
#include <optional>

#include "ir/ir.h"
#include "kernels/argument_list.h"

namespace warpkiln::kernels {

/// An optional type is that of an array which the call has.
struct PlacingProblem {
  DType source_dtype = DType::bf16, destination_dtype = DType::bf16;
  int dim = 0;
  bool to_cache = false;  ///< A token goes to its position. Otherwise it stays where it is.
  bool interleaved = false;
  bool position_of_each = false;  ///< `positions` has one for each token, and not for each sequence's first.
  std::optional<DType> rotary, positions, starts, page_table, scales;
};

struct PlacingOperands {
  ir::TensorArgument source,
      destination;               ///< [batch or pages, length, heads, dim]. With `starts`, the source's batch is 1.
  std::int64_t position = 0;     ///< Added to `positions`. Within 2^32 of 0.
  double scale = 1;              ///< It multiplies `scales`, and the tokens are divided by both.
  ir::TensorArgument cos, sin;   ///< [positions, pairs]
  ir::TensorArgument positions;  ///< [batch*, length*]
  ir::TensorArgument starts, page_table;
  ir::TensorArgument scales;  ///< [batch*, heads*]
};

ir::Kernel placing_kernel(const PlacingProblem& problem);

/// The source must not be empty.
Launch placing_launch(const PlacingProblem& problem, const PlacingOperands& operands);

}  // namespace warpkiln::kernels
