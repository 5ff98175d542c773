#include "api/attention/checks.h"

#include <array>

#include "api/attention/option_checks.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

constexpr int dim_limit = 576;
constexpr int dim_v_limit = 512;

std::string_view axes_of(const AttentionOptions& options) { return axes_text(is_ragged(options), options.layout); }

/// `axis` is one of `heads_first`.
void check_same_length(const Operand& operand, const Operand& first, const AttentionOptions& options, int axis,
                       std::string_view what) {
  const std::int64_t own = heads_first(operand.tensor(), options).shape[axis];
  const std::int64_t wanted = heads_first(first.tensor(), options).shape[axis];
  if (own == wanted) return;
  fail<ArgumentError>("{} must have the {} of {}, {}, but has {}: their shapes are {} and {}", operand.name(), what,
                      first.name(), wanted, own, shape_text(operand.tensor()), shape_text(first.tensor()));
}

void check_kinds_of_batch(const AttentionOptions& options) {
  if (has_cache(options)) {
    return require(!options.cu_seqlens_k,
                   "cu_seqlens_k cannot go with kv_lengths or page_table; give the lengths as kv_lengths");
  }
  require(is_ragged(options) == options.cu_seqlens_k.has_value(),
          "cu_seqlens_q and cu_seqlens_k come together, but only cu_seqlens_{} is given; they may be one array",
          is_ragged(options) ? "q" : "k");
}

std::array<Operand, 3> checked_inputs(const Tensor& q, const Tensor& k, const Tensor& v,
                                      const AttentionOptions& options) {
  check_kinds_of_batch(options);
  const bool ragged_keys = options.cu_seqlens_k.has_value();
  const std::array inputs{heads_operand("q", q, is_ragged(options), options.layout),
                          heads_operand("k", k, ragged_keys, options.layout),
                          heads_operand("v", v, ragged_keys, options.layout)};
  const auto& [queries, keys, values] = inputs;
  check_attention_variant(q.dtype, q.dtype, q.shape[q.rank - 1], v.shape[v.rank - 1]);
  if (!numeric::is_fp8(k.dtype) || numeric::bits(q.dtype) != 16) check_same_type(keys, queries);
  check_same_type(values, k.dtype == q.dtype ? queries : keys);
  for (const Operand& input : {keys, values}) {
    check_same_location(input, queries);
    if (!is_ragged(options) && !options.page_table) check_same_length(input, queries, options, 0, "batch size");
  }
  check_same_length(values, keys, options, 0, options.page_table ? "number of pages" : "batch size");
  check_same_length(keys, queries, options, 3, "dim");
  check_same_length(values, keys, options, 2, "length");
  check_same_length(values, keys, options, 1, "number of heads");
  const std::int64_t heads = heads_first(q, options).shape[1];
  const std::int64_t kv_heads = heads_first(k, options).shape[1];
  require(kv_heads == 0 ? heads == 0 : heads % kv_heads == 0,
          "the heads of q must be a multiple of the heads of k, but are {} and {} (the layout is {})", heads, kv_heads,
          axes_of(options));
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

}  // namespace

void check_attention_variant(DType dtype, DType out_dtype, std::int64_t dim, std::int64_t dim_v) {
  if (dtype != DType::f32 && dtype != DType::f16 && dtype != DType::bf16 && !numeric::is_fp8(dtype)) {
    fail<TypeError>("q must be f32, f16, bf16, e4m3 or e5m2, but is {}; convert it first", numeric::name(dtype));
  }
  check_out_dtype(out_dtype, dtype);
  require(dim >= 1 && dim <= dim_limit, "the dim of q must be from 1 to {}, but is {}", dim_limit, dim);
  require(dim_v >= 1 && dim_v <= dim_v_limit, "the dim of v must be from 1 to {}, but is {}", dim_v_limit, dim_v);
}

Operand heads_operand(std::string_view name, const Tensor& tensor, bool ragged, TensorLayout layout) {
  return {name, tensor, ragged ? 3 : 4, axes_text(ragged, layout)};
}

Operand checked_lse(std::string_view name, const Tensor& lse, const Tensor& q, TensorLayout layout) {
  const Tensor wanted = lse_for(q, layout);
  const Operand checked(name, lse, wanted.rank, q.rank == 3 ? "[heads, tokens]" : "[batch, heads, length]");
  if (lse.dtype != DType::f32) fail<TypeError>("{} must be f32, but is {}", name, numeric::name(lse.dtype));
  check_shape(checked, wanted);
  return checked;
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
    const Operand lse = checked_lse("lse", *options.lse, q, options.layout);
    check_output(lse, inputs, options);
    check_apart(lse, output);
  }
  if (!options.workspace) return;
  const Operand workspace = checked_workspace(*options.workspace);
  check_output(workspace, inputs, options);
  check_apart(workspace, output);
  if (options.lse) check_apart(workspace, Operand("lse", *options.lse));
}

}  // namespace warpkiln::api
