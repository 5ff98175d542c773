// A checked call, in the terms of the kernels.
#pragma once

#include "api/placement.h"
#include "kernels/attention.h"
#include "warpkiln/attention.h"

namespace warpkiln::api {

struct AttentionTask {
  kernels::AttentionProblem problem;
  kernels::AttentionOperands operands;  ///< Without counters, scratch and captured arrays.
  std::int64_t seq_q = 0;               ///< In a ragged batch, the mean lengths.
  std::int64_t seq_k = 0;
};

/// Reads no tensor's data.
AttentionTask task_of(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                      const AttentionOptions& options);

}  // namespace warpkiln::api
