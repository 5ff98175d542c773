#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/argument.h"
#include "ir/ir.h"
#include "kernels/attention_schedule.h"

namespace warpkiln::kernels {

/// The tile program. It depends on nothing but these two.
ir::Kernel attention_kernel(const AttentionProblem& problem, const AttentionSchedule& schedule);

/// What changes from call to call. Tensors are [batch, heads, length, dim].
struct AttentionOperands {
  ir::TensorArgument q, k, v, out;
  ir::TensorArgument lse;   ///< f32, with a dim of 1. All sizes are 0 if it is not wanted.
  void* counters{};         ///< `attention_counters` i32 zeros on the device. The kernel leaves them zero.
  double scale = 1;
  std::int64_t diagonal{};  ///< Under a causal mask, query i sees the keys up to i + diagonal.
};

inline constexpr int attention_counters = 2;

struct AttentionLaunch {
  int blocks = 0;
  std::array<ir::Argument, 9> arguments;
};

/// `cores` is the number of multiprocessors, or of CPU threads. The output must not be empty.
AttentionLaunch attention_launch(const AttentionProblem& problem, const AttentionSchedule& schedule,
                                 const AttentionOperands& operands, int cores);

}  // namespace warpkiln::kernels
