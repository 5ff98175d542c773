// A checked call, in the terms of the kernels.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "api/placement.h"
#include "kernels/attention/attention.h"
#include "warpkiln/attention.h"

namespace warpkiln::api {

struct AttentionTask {
  kernels::AttentionProblem problem;
  kernels::AttentionOperands operands;  ///< Without counters, scratch and captured arrays.
  std::int64_t seq_q = 0;               ///< In a ragged batch, the mean lengths.
  std::int64_t seq_k = 0;
  kernels::Grid grid{};  ///< Without its cores.
};

/// The arrays that a call's `score_mod` and `mask_mod` look into, as the kernels take them.
class CapturedArrays {
 public:
  /// `staged`, unless empty, stands in for them; see `stage_options`.
  CapturedArrays(const AttentionOptions& options, std::span<const Tensor> staged);

  /// The operands then point into this object.
  void lend_to(kernels::AttentionOperands& operands) const;

 private:
  std::vector<ir::TensorArgument> arrays_;
  std::size_t of_score_mod_;  ///< Those come first.
};

/// Puts each input in the options within the device's reach. A traced function keeps its own arrays, so those that
/// stand in for them are returned.
std::vector<Tensor> stage_options(Stage& stage, AttentionOptions& options);

// Each sets a kernel's argument if there is an array, and returns its type.
std::optional<DType> set_array(const std::optional<Tensor>& array, ir::TensorArgument& argument);
/// A number joins `factor` instead, and so needs no other kernel.
std::optional<DType> set_scale(const std::optional<RealOrTensor>& scale, double& factor, ir::TensorArgument& array);

/// An LSE as kernels take it: [batch, heads, length, 1].
ir::TensorArgument lse_argument_of(const std::optional<Tensor>& lse);

/// Reads no tensor's data.
AttentionTask task_of(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                      const AttentionOptions& options);

}  // namespace warpkiln::api
