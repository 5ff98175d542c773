#include "api/attention_checks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>

#include "api/tensor_checks.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

constexpr int dim_limit = 576;
constexpr int dim_v_limit = 512;

std::string_view axes_of(TensorLayout layout) {
  return layout == TensorLayout::bshd ? "[batch, length, heads, dim]" : "[batch, heads, length, dim]";
}

void check_float(std::string_view name, DType dtype) {
  if (dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16) return;
  fail<TypeError>("{} must be f32, f16 or bf16, but is {}", name, numeric::name(dtype));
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

void check_shape(const Operand& operand, std::initializer_list<std::int64_t> shape) {
  if (std::equal(shape.begin(), shape.end(), operand.tensor().shape.begin())) return;
  fail<ArgumentError>("{} must have the shape {}, but has {}", operand.name(),
                      shape_text(Tensor::dense(nullptr, DType::f32, shape)), shape_text(operand.tensor()));
}

std::array<Operand, 3> checked_inputs(const Tensor& q, const Tensor& k, const Tensor& v,
                                      const AttentionOptions& options) {
  const std::string_view axes = axes_of(options.layout);
  const std::array<Operand, 3> inputs{{{"q", q, 4, axes}, {"k", k, 4, axes}, {"v", v, 4, axes}}};
  const auto& [queries, keys, values] = inputs;
  check_attention_variant(q.dtype, q.dtype, q.shape[3], v.shape[3]);
  for (const Operand& input : {keys, values}) {
    check_same_type(input, queries);
    check_same_location(input, queries);
    check_same_length(input, queries, 0, "batch size");
  }
  check_same_length(keys, queries, 3, "dim");
  check_same_length(values, keys, sequence_axis(options.layout), "length");
  check_same_length(values, keys, head_axis(options.layout), "number of heads");

  const std::int64_t heads = q.shape[head_axis(options.layout)];
  const std::int64_t kv_heads = k.shape[head_axis(options.layout)];
  require(kv_heads == 0 ? heads == 0 : heads % kv_heads == 0,
          "the heads of q must be a multiple of the heads of k, but are {} and {} (the layout is {})", heads, kv_heads,
          axes);
  if (options.scale) require(std::isfinite(*options.scale), "scale must be finite, but is {}", *options.scale);
  return inputs;
}

void check_output(const Operand& output, const std::array<Operand, 3>& inputs) {
  check_same_location(output, inputs[0]);
  check_writable(output);
  for (const Operand& input : inputs) check_apart(output, input);
}

}  // namespace

void check_attention_variant(DType dtype, DType out_dtype, std::int64_t dim, std::int64_t dim_v) {
  check_float("q", dtype);
  check_float("out", out_dtype);
  require(dim >= 1 && dim <= dim_limit, "the dim of q must be from 1 to {}, but is {}", dim_limit, dim);
  require(dim_v >= 1 && dim_v <= dim_v_limit, "the dim of v must be from 1 to {}, but is {}", dim_v_limit, dim_v);
}

void check_attention_inputs(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
  checked_inputs(q, k, v, options);
}

void check_attention_arguments(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                               const AttentionOptions& options) {
  const std::array<Operand, 3> inputs = checked_inputs(q, k, v, options);

  const Operand output("out", out, 4, axes_of(options.layout));
  check_float("out", out.dtype);
  check_shape(output, {q.shape[0], q.shape[1], q.shape[2], v.shape[3]});
  check_output(output, inputs);

  if (!options.lse) return;
  const Operand lse("lse", *options.lse, 3, "[batch, heads, length]");
  if (options.lse->dtype != DType::f32) {
    fail<TypeError>("lse must be f32, but is {}", numeric::name(options.lse->dtype));
  }
  check_shape(lse, {q.shape[0], q.shape[head_axis(options.layout)], q.shape[sequence_axis(options.layout)]});
  check_output(lse, inputs);
  check_apart(lse, output);
}

}  // namespace warpkiln::api
