#include "api/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "api/attention_checks.h"
#include "api/placement.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"

namespace warpkiln::api {
namespace {

static_assert(kernels::attention_counters <= runtime::counter_count);

/// As [batch, heads, length, dim].
ir::TensorArgument argument_of(const Tensor& tensor, TensorLayout layout) {
  const std::array<int, 4> axes{0, head_axis(layout), sequence_axis(layout), 3};
  ir::TensorArgument argument{.data = tensor.data};
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    argument.sizes[axis] = tensor.shape[axes[axis]];
    argument.strides[axis] = tensor.strides[axes[axis]];
  }
  return argument;
}

ir::TensorArgument lse_argument_of(const std::optional<Tensor>& lse) {
  if (!lse) return {};
  return {.data = lse->data,
          .sizes = {lse->shape[0], lse->shape[1], lse->shape[2], 1},
          .strides = {lse->strides[0], lse->strides[1], lse->strides[2], 1}};
}

/// See `AttentionProblem::aligned`.
bool is_aligned(const Tensor& tensor) {
  constexpr std::int64_t stride_limit_bytes = std::int64_t{1} << 40;
  const std::int64_t element_bytes = numeric::bytes(tensor.dtype);
  if (is_empty(tensor) || tensor.strides[3] != 1 || !is_aligned_size(tensor.shape[3], tensor.dtype) ||
      reinterpret_cast<std::uintptr_t>(tensor.data) % alignment_bytes != 0) {
    return false;
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (tensor.shape[axis] == 1) continue;
    const std::int64_t stride_bytes = tensor.strides[axis] * element_bytes;
    if (stride_bytes <= 0 || stride_bytes >= stride_limit_bytes || stride_bytes % alignment_bytes != 0) return false;
  }
  return true;
}

/// The bindings name every field, so a field that is added to either struct cannot be left out of the key.
runtime::Key key_of(const kernels::AttentionProblem& problem, const kernels::AttentionSchedule& schedule) {
  const auto& [dtype, out_dtype, dim, dim_v, causal, aligned, v_column_major, left_window, sink_tokens, softcap,
               dropout, q_offsets, q_starts, k_starts, seed, alibi_slopes, sink_logits, bias, mask, score_mod,
               mask_mod] = problem;
  const auto& [queries, keys, warps, producer_warps, resident_blocks, q_depth, k_depth, v_depth, sum_columns,
               q_in_registers, skew, join_tiles, ping_pong, staged_output, fast_loop, value_columns, bias_depth] =
      schedule;
  return runtime::Key("attention", dtype, out_dtype, dim, dim_v, causal, aligned, queries, keys, warps, producer_warps,
                      resident_blocks, q_depth, k_depth, v_depth, sum_columns, q_in_registers, skew, join_tiles,
                      ping_pong, staged_output, fast_loop, value_columns, bias_depth);
}

void attend_through_copies(runtime::Device& device, const Tensor& q, const Tensor& k, const Tensor& v,
                           const Tensor& out, AttentionOptions options, std::string_view amendment) {
  const StagedTensor queries(device, q, options.stream);
  const StagedTensor keys(device, k, options.stream);
  const StagedTensor values(device, v, options.stream);
  const StagedTensor output(device, out, options.stream);
  std::optional<StagedTensor> lse;
  if (options.lse) options.lse = lse.emplace(device, *options.lse, options.stream).tensor();

  const AttentionPlan plan(device, queries.tensor(), keys.tensor(), values.tensor(), output.tensor(), options,
                           amendment);
  queries.copy_in();
  keys.copy_in();
  values.copy_in();
  plan.launch(options.stream);
  output.copy_out();
  if (lse) lse->copy_out();
}

}  // namespace

std::int64_t diagonal_of(const AttentionOptions& options, std::int64_t seq_q, std::int64_t seq_k) {
  const std::int64_t aligned = options.align == Align::bottom_right ? seq_k - seq_q : 0;
  return std::clamp(std::get<std::int64_t>(options.q_offset.value_or(aligned)), -seq_q, seq_k);
}

AttentionPlan::AttentionPlan(runtime::Device& device, const Tensor& q, const Tensor& k, const Tensor& v,
                             const Tensor& out, const AttentionOptions& options, std::string_view amendment)
    : device_(&device),
      operands_{.q = argument_of(q, options.layout),
                .k = argument_of(k, options.layout),
                .v = argument_of(v, options.layout),
                .out = argument_of(out, options.layout),
                .lse = lse_argument_of(options.lse),
                .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape[3])))},
      problem_{.dtype = q.dtype,
               .out_dtype = out.dtype,
               .dim = static_cast<int>(q.shape[3]),
               .dim_v = static_cast<int>(v.shape[3]),
               .causal = options.causal,
               .aligned = is_aligned(q) && is_aligned(k) && is_aligned(v) && is_aligned(out)} {
  const std::int64_t seq_q = q.shape[sequence_axis(options.layout)];
  const std::int64_t seq_k = k.shape[sequence_axis(options.layout)];
  operands_.diagonal = diagonal_of(options, seq_q, seq_k);
  schedule_ = kernels::choose_schedule(problem_, device.target(), seq_q, seq_k).schedule;
  if (!amendment.empty()) schedule_ = kernels::amend(schedule_, amendment);
}

const runtime::Executable& AttentionPlan::load() const {
  return device_->executable(key_of(problem_, schedule_),
                             [&] { return kernels::attention_kernel(problem_, schedule_); });
}

void AttentionPlan::launch(runtime::Stream stream) const {
  const runtime::Executable& executable = load();
  kernels::AttentionOperands operands = operands_;
  operands.counters = device_->counters(stream);
  const kernels::AttentionLaunch launch = kernels::attention_launch(problem_, schedule_, operands, device_->cores());
  executable.launch(launch.blocks, launch.arguments, stream);
}

void attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out, const AttentionOptions& options,
               std::string_view amendment) {
  check_attention_arguments(q, k, v, out, options);
  runtime::Device& device = device_for(q.location, options.device);
  if (is_empty(out)) return;
  if (is_within_reach(device, "q", q) && is_within_reach(device, "k", k) && is_within_reach(device, "v", v) &&
      is_within_reach(device, "out", out) && (!options.lse || is_within_reach(device, "lse", *options.lse))) {
    AttentionPlan(device, q, k, v, out, options, amendment).launch(options.stream);
  } else {
    attend_through_copies(device, q, k, v, out, options, amendment);
  }
}

}  // namespace warpkiln::api

void warpkiln::attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                         const AttentionOptions& options) {
  api::attention(q, k, v, out, options, {});
}
