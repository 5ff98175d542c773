#include "api/attention/operands.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "api/attention/shapes.h"
#include "api/formula.h"
#include "api/strided_copy.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"
#include "support/integers.h"

namespace warpkiln::api {
namespace {

Tensor transposed(Tensor tensor) {
  std::swap(tensor.shape[2], tensor.shape[3]);
  std::swap(tensor.strides[2], tensor.strides[3]);
  return tensor;
}

bool are_first_columns(const Tensor& part, const Tensor& whole) {
  for (int axis = 0; axis < whole.rank; ++axis) {
    if (part.shape[axis] > 1 && part.strides[axis] != whole.strides[axis]) return false;
  }
  return part.data == whole.data && part.shape[3] < whole.shape[3];
}

void set_positions(AttentionTask& task, const AttentionOptions& options) {
  kernels::AttentionProblem& problem = task.problem;
  kernels::AttentionOperands& operands = task.operands;
  std::int64_t offset = 0;
  if (!options.q_offset) {
    operands.from_the_end = options.align == Align::bottom_right;
  } else if (const Tensor* offsets = std::get_if<Tensor>(&*options.q_offset)) {
    if (!is_empty(*offsets)) problem.q_offsets = offsets->dtype;
    operands.q_offsets = argument_of(with_rank(*offsets, 1));
  } else {
    offset = std::get<std::int64_t>(*options.q_offset);
  }

  // Queries that stand beyond every key move closer, and the edges of their windows stay.
  constexpr std::int64_t past_every_key = std::int64_t{1} << 31;
  operands.diagonal = std::clamp(offset, -past_every_key, past_every_key);
  const auto within_range = [](__int128 bound) {
    return static_cast<std::int64_t>(std::clamp<__int128>(bound, -2 * past_every_key, 2 * past_every_key));
  };
  const __int128 moved = __int128{operands.diagonal} - offset;
  problem.causal = options.causal || options.window.right;
  if (problem.causal) operands.right = within_range((options.causal ? 0 : *options.window.right) - moved);
  if (!options.window.left) return;
  problem.left_window = true;
  problem.sink_tokens = options.sink_tokens > 0;
  operands.left = within_range(*options.window.left + moved);
  operands.sink_tokens = within_range(options.sink_tokens);
}

void set_sequences(AttentionTask& task, const AttentionOptions& options) {
  kernels::AttentionProblem& problem = task.problem;
  kernels::AttentionOperands& operands = task.operands;
  problem.q_starts = set_array(options.cu_seqlens_q, operands.q_starts);
  problem.k_starts = set_array(options.cu_seqlens_k, operands.k_starts);
  problem.kv_lengths = set_array(options.kv_lengths, operands.kv_lengths);
  problem.page_table = set_array(options.page_table, operands.page_table);

  const std::int64_t sequences =
      problem.ragged() ? std::max<std::int64_t>(operands.q_starts.sizes[0] - 1, 1) : operands.q.sizes[0];
  task.grid = {.heads = sequences * operands.q.sizes[1],
               .sequences = sequences,
               .group = operands.q.sizes[1] / std::max<std::int64_t>(operands.k.sizes[1], 1),
               .most_keys = most_keys(problem, operands),
               .splits = static_cast<int>(options.splits.value_or(0)),
               .batch_invariant = options.batch_invariant};
  task.seq_q = divide_up(operands.q.sizes[2], problem.q_starts ? sequences : 1);
  task.seq_k = divide_up(task.grid.most_keys, problem.k_starts ? sequences : 1);
}

/// A bias or a mask. Kernels spread every axis but that of the keys.
kernels::ScoreTensor set_score_tensor(ir::TensorArgument& argument, const Tensor& tensor, std::int64_t keys) {
  Tensor view = without_repeats(with_rank(tensor, 4));
  if (view.shape[3] == 1) {
    view.shape[3] = keys;
    view.strides[3] = 0;
  }
  argument = argument_of(view);
  // Only a few blocks of a mask are loaded twice, so one kernel for every length is worth more than wide loads.
  return {.dtype = view.dtype,
          .per_query = view.shape[2] != 1,
          .aligned = view.dtype != DType::boolean && has_aligned_rows(view)};
}

void set_scores(AttentionTask& task, const AttentionOptions& options) {
  kernels::AttentionProblem& problem = task.problem;
  kernels::AttentionOperands& operands = task.operands;
  problem.softcap = options.softcap.has_value();
  operands.softcap = options.softcap.value_or(1);
  if (options.alibi_slopes && !is_empty(*options.alibi_slopes)) {
    problem.alibi_slopes = options.alibi_slopes->dtype;
    operands.alibi_slopes = argument_of(with_rank(*options.alibi_slopes, 2));
  }
  if (options.sink_logits) {
    problem.sink_logits = options.sink_logits->dtype;
    operands.sink_logits = argument_of(*options.sink_logits);
  }
  if (options.bias) problem.bias = set_score_tensor(operands.bias, *options.bias, task.grid.most_keys);
  if (options.mask) problem.mask = set_score_tensor(operands.mask, *options.mask, task.grid.most_keys);
  problem.score_mod = formula_of(options.score_mod);
  problem.mask_mod = formula_of(options.mask_mod);
}

void set_dropout(AttentionTask& task, const AttentionOptions& options) {
  task.problem.dropout = true;
  task.operands.dropout = options.dropout;
  if (const Tensor* seed = std::get_if<Tensor>(&options.seed)) {
    task.problem.seed = seed->dtype;
    task.operands.seed_array = argument_of(with_rank(*seed, 1));
  } else {
    task.operands.seed = std::get<std::int64_t>(options.seed);
  }
}

kernels::Grid::MidSector mid_sector_rows(const Tensor& keys) {
  using enum kernels::Grid::MidSector;
  const auto alternates = [&](int axis) {
    return keys.shape[axis] > 1 && keys.strides[axis] % (2 * kernels::half_sector) == kernels::half_sector;
  };
  if (alternates(2)) return odd_rows;
  return alternates(1) ? odd_heads : none;
}

}  // namespace

CapturedArrays::CapturedArrays(const AttentionOptions& options, std::span<const Tensor> staged)
    : of_score_mod_(options.score_mod ? arrays_of(options.score_mod).size() : 0) {
  for_each_captured(options, [&](std::string_view /*name*/, const Tensor& array) {
    arrays_.push_back(argument_of(staged.empty() ? array : staged[arrays_.size()]));
  });
}

void CapturedArrays::lend_to(kernels::AttentionOperands& operands) const {
  operands.score_arrays = std::span(arrays_).first(of_score_mod_);
  operands.mask_arrays = std::span(arrays_).subspan(of_score_mod_);
}

std::vector<Tensor> stage_options(Stage& stage, AttentionOptions& options) {
  for_each_input(options, [&](std::string_view /*name*/, Tensor& tensor) { tensor = stage.input(tensor); });
  std::vector<Tensor> captured;
  for_each_captured(options,
                    [&](std::string_view /*name*/, const Tensor& array) { captured.push_back(stage.input(array)); });
  return captured;
}

std::optional<DType> set_array(const std::optional<Tensor>& array, ir::TensorArgument& argument) {
  if (!array) return std::nullopt;
  argument = argument_of(*array);
  return array->dtype;
}

std::optional<DType> set_scale(const std::optional<RealOrTensor>& scale, double& factor, ir::TensorArgument& array) {
  if (!scale) return std::nullopt;
  if (const double* number = std::get_if<double>(&*scale)) {
    factor *= *number;
    return std::nullopt;
  }
  const auto& scales = std::get<Tensor>(*scale);
  array = argument_of(with_rank(scales, 2));
  return scales.dtype;
}

ir::TensorArgument lse_argument_of(const std::optional<Tensor>& lse) {
  if (!lse) return {};
  ir::TensorArgument argument = argument_of(with_rank(*lse, 3));
  argument.sizes[3] = argument.strides[3] = 1;
  return argument;
}

AttentionTask task_of(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                      const AttentionOptions& options) {
  const Tensor queries = heads_first(q, options);
  const Tensor output = heads_first(out, options);
  Tensor keys = heads_first(k, options);
  Tensor values = heads_first(v, options);
  if (keys.strides[1] == 0 && values.strides[1] == 0) keys.shape[1] = values.shape[1] = 1;
  const bool shared_kv = !has_cache(options) && keys.shape[0] > 1 && keys.strides[0] == 0 && values.strides[0] == 0;
  if (shared_kv) keys.shape[0] = values.shape[0] = 1;

  AttentionTask task{.problem = {.dtype = q.dtype,
                                 .out_dtype = out.dtype,
                                 .dim = static_cast<int>(queries.shape[3]),
                                 .dim_v = static_cast<int>(values.shape[3])},
                     .operands = {.q = argument_of(queries),
                                  .k = argument_of(keys),
                                  .v = argument_of(values),
                                  .out = argument_of(output),
                                  .lse = lse_argument_of(options.lse),
                                  .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(keys.shape[3])))}};
  set_positions(task, options);
  set_sequences(task, options);
  set_scores(task, options);
  if (options.dropout > 0) set_dropout(task, options);

  kernels::AttentionProblem& problem = task.problem;
  kernels::AttentionOperands& operands = task.operands;
  problem.q_scales = set_scale(options.q_scale, operands.scale, operands.q_scales);
  problem.k_scales = set_scale(options.k_scale, operands.scale, operands.k_scales);
  problem.v_scales = set_scale(options.v_scale, operands.gain, operands.v_scales);
  problem.shared_kv = shared_kv;
  problem.v_in_k = !problem.k_starts && are_first_columns(values, keys);
  if (k.dtype != q.dtype) problem.fp8_cache = k.dtype;
  problem.aligned = has_aligned_rows(queries) && has_aligned_rows(keys) && has_aligned_rows(output);
  task.grid.mid_sector = mid_sector_rows(keys);
  if (problem.aligned && !has_aligned_rows(values)) {
    problem.v_column_major =
        problem.blocks_are_aligned() && !problem.page_table && has_aligned_rows(transposed(values));
    problem.aligned = problem.v_column_major;
  }
  return task;
}

}  // namespace warpkiln::api
