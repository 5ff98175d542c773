#include "api/attention/backward_call.h"

#include <algorithm>
#include <vector>

#include "api/attention/checks.h"
#include "api/attention/option_checks.h"
#include "api/strided_copy.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::api {
namespace {

void check_results(const BackwardCall& call) {
  const auto check_like_out = [&](std::string_view name, const Tensor& tensor) {
    check_float(name, tensor.dtype);
    check_shape({name, tensor}, out_for(call.q, call.v, tensor.dtype));
  };
  const auto check_like_lse = [&](std::string_view name, const Tensor& tensor) {
    if (tensor.dtype != DType::f32) fail<TypeError>("{} must be f32, but is {}", name, numeric::name(tensor.dtype));
    check_shape({name, tensor}, lse_for(call.q, call.options));
  };
  check_like_out("d_out", call.d_out);
  check_like_out("out", call.out);
  check_like_lse("lse", call.lse);
  if (call.d_lse) check_like_lse("d_lse", *call.d_lse);
}

void check_gradient_shapes(const BackwardCall& call) {
  const AttentionGradients& gradients = call.gradients;
  const AttentionOptions& options = call.options;
  require(options.bias || !gradients.bias, "the gradient of bias needs a bias, but none is given");
  require(options.sink_logits || !gradients.sink_logits,
          "the gradient of sink_logits needs sink_logits, but none are given");
  if (gradients.q) check_shape({"dq", *gradients.q}, call.q);
  if (gradients.k) check_shape({"dk", *gradients.k}, call.k);
  if (gradients.v) check_shape({"dv", *gradients.v}, call.v);
  if (gradients.bias) check_shape({"the gradient of bias", *gradients.bias}, *options.bias);
  if (gradients.sink_logits) check_shape({"the gradient of sink_logits", *gradients.sink_logits}, *options.sink_logits);
  for (const auto& [array, gradient] : gradients.arrays) {
    number_of_array(options, array);
    if (!numeric::is_float(array.dtype)) {
      fail<TypeError>("an array of score_mod must hold floats to have a gradient, but is {}",
                      numeric::name(array.dtype));
    }
    check_shape({"the gradient of an array of score_mod", gradient}, array);
    require(is_empty(gradient) || is_dense(gradient), "the gradient of an array of score_mod must be contiguous");
    require(dense_bytes(gradient) / numeric::bytes(gradient.dtype) < 1U << 30U,
            "an array of score_mod must have fewer than 2^30 elements to have a gradient, but has the shape {}",
            shape_text(array));
  }
}

}  // namespace

void check_backward_dtype(DType dtype) {
  if (!numeric::is_fp8(dtype)) return;
  fail<TypeError>("q must be f32, f16 or bf16 in the backward pass, but is {}; convert q, k and v first",
                  numeric::name(dtype));
}

void check_backward_call(const BackwardCall& call) {
  const AttentionOptions& options = call.options;
  check_backward_dtype(call.q.dtype);
  require(!has_cache(options), "the backward pass takes no kv_lengths or page_table; give the keys with cu_seqlens_k");
  check_attention_inputs(call.q, call.k, call.v, options);
  check_same_type({"k", call.k}, {"q", call.q});
  check_results(call);
  check_gradient_shapes(call);

  const Operand queries("q", call.q);
  std::vector<Operand> earlier;
  for_each_saved(call, [&](std::string_view name, const Tensor& tensor) {
    check_same_location(earlier.emplace_back(name, tensor), queries);
  });
  const auto check_written = [&](const Operand& output) {
    check_same_location(output, queries);
    check_writable(output);
    for (const Operand& other : earlier) check_apart(output, other);
    check_apart_from_arrays(output, options);
    earlier.push_back(output);
  };
  for_each_gradient(call.gradients, [&](std::string_view name, const Tensor& gradient) {
    check_float(name, gradient.dtype);
    check_written({name, gradient});
  });
  if (options.workspace) check_written(checked_workspace(*options.workspace));
}

int number_of_array(const AttentionOptions& options, const Tensor& array) {
  const Operand sound("an array of score_mod", array);
  // A formula gives an array with no axes one.
  const Tensor view = array.rank == 0 ? Tensor::dense(array.data, array.dtype, {1}, array.location) : array;
  const std::span<const Tensor> captured = arrays_of(options.score_mod);
  for (int number = 0; number < length(captured); ++number) {
    const Tensor& at = captured[number];
    if (at.data == view.data && at.dtype == view.dtype && same_shape(at, view) &&
        std::equal(at.strides.begin(), at.strides.begin() + at.rank, view.strides.begin())) {
      return number;
    }
  }
  fail<ArgumentError>(
      "a gradient is asked of an array of the shape {}, but the result of score_mod does not look into it; a slice or "
      "a copy counts as another array",
      shape_text(array));
}

}  // namespace warpkiln::api
