#include "api/attention_checks.h"

#include <algorithm>
#include <array>

#include "api/attention_option_checks.h"
#include "api/strided_copy.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

constexpr int dim_limit = 576;
constexpr int dim_v_limit = 512;

std::string_view axes_of(const AttentionOptions& options) {
  if (is_ragged(options)) return "[tokens, heads, dim]";
  return options.layout == TensorLayout::bshd ? "[batch, length, heads, dim]" : "[batch, heads, length, dim]";
}

void check_same_type(const Operand& operand, const Operand& first) {
  if (operand.tensor().dtype == first.tensor().dtype) return;
  fail<TypeError>("{} must have the type of {}, {}, but is {}", operand.name(), first.name(),
                  numeric::name(first.tensor().dtype), numeric::name(operand.tensor().dtype));
}

void check_same_length(const Operand& operand, const Operand& first, int axis, std::string_view what) {
  if (operand.tensor().shape[axis] == first.tensor().shape[axis]) return;
  fail<ArgumentError>("{} must have the {} of {}, {}, but has {}: their shapes are {} and {}", operand.name(), what,
                      first.name(), first.tensor().shape[axis], operand.tensor().shape[axis],
                      shape_text(operand.tensor()), shape_text(first.tensor()));
}

void check_shape(const Operand& operand, const Tensor& wanted) {
  if (std::equal(wanted.shape.begin(), wanted.shape.begin() + wanted.rank, operand.tensor().shape.begin())) return;
  fail<ArgumentError>("{} must have the shape {}, but has {}", operand.name(), shape_text(wanted),
                      shape_text(operand.tensor()));
}

std::array<Operand, 3> checked_inputs(const Tensor& q, const Tensor& k, const Tensor& v,
                                      const AttentionOptions& options) {
  const bool ragged = is_ragged(options);
  require(ragged == options.cu_seqlens_k.has_value(),
          "cu_seqlens_q and cu_seqlens_k come together, but only cu_seqlens_{} is given; they may be one array",
          ragged ? "q" : "k");
  const std::string_view axes = axes_of(options);
  const int rank = ragged ? 3 : 4;
  const int sequence = ragged ? 0 : sequence_axis(options.layout);
  const int head = ragged ? 1 : head_axis(options.layout);
  const std::array<Operand, 3> inputs{{{"q", q, rank, axes}, {"k", k, rank, axes}, {"v", v, rank, axes}}};
  const auto& [queries, keys, values] = inputs;
  check_attention_variant(q.dtype, q.dtype, q.shape[rank - 1], v.shape[rank - 1]);
  for (const Operand& input : {keys, values}) {
    check_same_type(input, queries);
    check_same_location(input, queries);
    if (!ragged) check_same_length(input, queries, 0, "batch size");
  }
  check_same_length(keys, queries, rank - 1, "dim");
  check_same_length(values, keys, sequence, "length");
  check_same_length(values, keys, head, "number of heads");
  require(k.shape[head] == 0 ? q.shape[head] == 0 : q.shape[head] % k.shape[head] == 0,
          "the heads of q must be a multiple of the heads of k, but are {} and {} (the layout is {})", q.shape[head],
          k.shape[head], axes);
  check_attention_numbers(options);
  check_attention_arrays(q, k, options);
  return inputs;
}

void check_output(const Operand& output, const std::array<Operand, 3>& inputs, const AttentionOptions& options) {
  check_same_location(output, inputs[0]);
  check_writable(output);
  for (const Operand& input : inputs) check_apart(output, input);
  check_apart_from_arrays(output, options);
}

void check_out_dtype(DType out_dtype, DType inputs) {
  if (!numeric::is_fp8(inputs) || !numeric::is_fp8(out_dtype)) check_float("out", out_dtype);
}

Operand checked_lse(const Tensor& q, const AttentionOptions& options) {
  const Tensor wanted = lse_for(q, options);
  const Operand lse("lse", *options.lse, wanted.rank,
                    is_ragged(options) ? "[heads, tokens]" : "[batch, heads, length]");
  if (options.lse->dtype != DType::f32) {
    fail<TypeError>("lse must be f32, but is {}", numeric::name(options.lse->dtype));
  }
  check_shape(lse, wanted);
  return lse;
}

}  // namespace

void check_attention_variant(DType dtype, DType out_dtype, std::int64_t dim, std::int64_t dim_v) {
  if (dtype != DType::f32 && dtype != DType::f16 && dtype != DType::bf16 && !numeric::is_fp8(dtype)) {
    fail<TypeError>("q must be f32, f16, bf16, e4m3 or e5m2, but is {}; convert it first", numeric::name(dtype));
  }
  check_out_dtype(out_dtype, dtype);
  require(dim >= 1 && dim <= dim_limit, "the dim of q must be from 1 to {}, but is {}", dim_limit, dim);
  require(dim_v >= 1 && dim_v <= dim_v_limit, "the dim of v must be from 1 to {}, but is {}", dim_v_limit, dim_v);
}

void check_attention_inputs(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
  checked_inputs(q, k, v, options);
}

void check_attention_arguments(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                               const AttentionOptions& options) {
  const std::array<Operand, 3> inputs = checked_inputs(q, k, v, options);

  const Operand output("out", out, q.rank, axes_of(options));
  check_out_dtype(out.dtype, q.dtype);
  check_shape(output, out_for(q, v, out.dtype));
  check_output(output, inputs, options);

  if (options.lse) {
    const Operand lse = checked_lse(q, options);
    check_output(lse, inputs, options);
    check_apart(lse, output);
  }
  if (!options.workspace) return;
  const Operand workspace("workspace", *options.workspace, 1, "[bytes]");
  require(is_dense(*options.workspace), "workspace must be contiguous, but has the stride {}",
          options.workspace->strides[0]);
  check_output(workspace, inputs, options);
  check_apart(workspace, output);
  if (options.lse) check_apart(workspace, Operand("lse", *options.lse));
}

}  // namespace warpkiln::api
