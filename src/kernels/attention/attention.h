// A call runs `block_map_kernel` if the problem needs it, then `attention_kernel`, and `merge_parts_kernel` if the keys
// were split. All take the same arguments.
#pragma once

#include <cstdint>
#include <span>

#include "ir/argument.h"
#include "ir/ir.h"
#include "kernels/argument_list.h"
#include "kernels/attention/sharing.h"

namespace warpkiln::kernels {

/// The tile programs. They depend on nothing but these two.
ir::Kernel attention_kernel(const AttentionProblem& problem, const AttentionSchedule& schedule);
ir::Kernel block_map_kernel(const AttentionProblem& problem, const AttentionSchedule& schedule);
ir::Kernel merge_parts_kernel(const AttentionProblem& problem, const AttentionSchedule& schedule);

/// What changes from call to call. What the problem does not have is ignored. On an axis marked *, a size of 1 serves
/// every index.
struct AttentionOperands {
  ir::TensorArgument q, k, v, out;  ///< [batch, heads, length, dim]. With starts, [1, heads, tokens, dim].
  ir::TensorArgument lse;           ///< f32, likewise, with a dim of 1. All sizes are 0 if it is not wanted.
  void* counters{};                 ///< `attention_counters` i32 zeros on the device. The kernel leaves them zero.
  double scale = 1;
  double gain = 1;  ///< Of the output, for fp8.
  /// [batch*, n], where the heads of q are a multiple of n. They multiply `scale`, `scale` and `gain`.
  ir::TensorArgument q_scales, k_scales, v_scales;

  // Query i stands at i + diagonal + q_offsets[batch], and if `from_the_end` also + keys - queries, its sequence's own.
  // The diagonal, the bounds and the number of sinks are within 2^32 of 0.
  std::int64_t diagonal{};
  bool from_the_end = false;
  std::int64_t left{}, right{}, sink_tokens{};
  ir::TensorArgument q_offsets;           ///< [batch*]
  ir::TensorArgument q_starts, k_starts;  ///< [sequences + 1]
  ir::TensorArgument kv_lengths;          ///< [batch]
  ir::TensorArgument page_table;          ///< [batch, pages]. Then k and v are [pages, heads, page size, dim].

  double softcap = 1;
  ir::TensorArgument alibi_slopes;  ///< [batch*, heads]
  ir::TensorArgument sink_logits;   ///< [heads]
  /// [batch*, heads*, queries, keys], with 1 query unless `per_query`. Past their edges a bias is 0 and a mask false.
  ir::TensorArgument bias, mask;
  std::span<const ir::TensorArgument> score_arrays, mask_arrays;  ///< What the formulas captured.

  double dropout = 0;  ///< From 0 to 1.
  std::int64_t seed{};
  ir::TensorArgument seed_array;  ///< [1], in place of `seed` if the problem has one.

  KeySplit split;   ///< If the schedule has `split_keys`.
  void* scratch{};  ///< `attention_scratch_bytes` on the device, at a multiple of 16, with any contents.
};

/// That one sequence could have.
std::int64_t most_keys(const AttentionProblem& problem, const AttentionOperands& operands);

inline constexpr int attention_counters = 2;

std::int64_t attention_scratch_bytes(const AttentionProblem& problem, const AttentionSchedule& schedule,
                                     const AttentionOperands& operands);

struct AttentionLaunch {
  int blocks = 0;
  int map_blocks = 0;    ///< Of `block_map_kernel`.
  int merge_blocks = 0;  ///< Of `merge_parts_kernel`. With none it does not run.
  ArgumentList arguments;
};

/// `cores` is the number of multiprocessors, or of CPU threads. The output must not be empty.
AttentionLaunch attention_launch(const AttentionProblem& problem, const AttentionSchedule& schedule,
                                 const AttentionOperands& operands, int cores);

}  // namespace warpkiln::kernels
