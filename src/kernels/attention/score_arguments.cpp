#include "kernels/attention/score_arguments.h"

#include <algorithm>
#include <cmath>

namespace warpkiln::kernels {

using ir::TensorArgument;
using lang::scalar_argument;
using lang::Value;

void ScoreArguments::declare_scores() {
  for (Value* position : {&diagonal, &left, &right, &sink_tokens}) *position = scalar_argument(DType::i64);
  from_the_end = scalar_argument(DType::i32);
  if (problem.q_offsets) q_offsets = array_argument(*problem.q_offsets, 1);
  if (problem.q_starts) q_starts = array_argument(*problem.q_starts, 1);
  if (problem.k_starts) k_starts = array_argument(*problem.k_starts, 1);

  if (problem.softcap) softcap = scalar_argument(DType::f32);
  if (problem.alibi_slopes) alibi_slopes = array_argument(*problem.alibi_slopes, 2);
  if (problem.sink_logits) sink_logits = array_argument(*problem.sink_logits, 1);
  const auto score_tensor = [&](const ScoreTensor& kind) {
    return array_argument(kind.dtype, 4, kind.aligned && problem.blocks_are_aligned());
  };
  if (problem.bias) bias = score_tensor(*problem.bias);
  if (problem.mask) mask = score_tensor(*problem.mask);
  if (problem.score_mod != nullptr) score_mod = problem.score_mod->declare();
  if (problem.mask_mod != nullptr) mask_mod = problem.mask_mod->declare();

  if (!problem.dropout) return;
  least_kept = scalar_argument(DType::i32);
  dropout_gain = scalar_argument(DType::f32);
  seed = scalar_argument(DType::i64);
  if (problem.seed) seed_array = array_argument(*problem.seed, 1);
}

void add_score_arguments(ArgumentList& list, const AttentionProblem& problem, const AttentionOperands& operands) {
  for (const std::int64_t position : {operands.diagonal, operands.left, operands.right, operands.sink_tokens})
    list.add(position);
  list.add(std::int64_t{operands.from_the_end ? 1 : 0});
  if (problem.q_offsets) list.add(operands.q_offsets);
  if (problem.q_starts) list.add(operands.q_starts);
  if (problem.k_starts) list.add(operands.k_starts);

  if (problem.softcap) list.add(operands.softcap);
  if (problem.alibi_slopes) list.add(operands.alibi_slopes);
  if (problem.sink_logits) list.add(operands.sink_logits);
  if (problem.bias) list.add(operands.bias);
  if (problem.mask) list.add(operands.mask);
  for (const TensorArgument& array : operands.score_arrays) list.add(array);
  for (const TensorArgument& array : operands.mask_arrays) list.add(array);

  if (!problem.dropout) return;
  list.add(std::min<std::int64_t>(std::llround(operands.dropout * 0x1p32), 0xffffffff) - 0x80000000LL);
  list.add(operands.dropout < 1 ? 1 / (1 - operands.dropout) : 0.0);
  list.add(operands.seed);
  if (problem.seed) list.add(operands.seed_array);
}

}  // namespace warpkiln::kernels
