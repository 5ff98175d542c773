#pragma once

#include "api/attention/shapes.h"
#include "api/tensor_checks.h"
#include "warpkiln/attention.h"

namespace warpkiln::api {

/// For callers that must know the inputs to be sound before they allocate the outputs.
void check_attention_inputs(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options);

/// Throws `ArgumentError` or `TypeError` at the first rule that is broken. Otherwise it allocates nothing.
void check_attention_arguments(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                               const AttentionOptions& options);

/// A tensor of heads, which has 3 axes if it is ragged and else 4.
Operand heads_operand(std::string_view name, const Tensor& tensor, bool ragged, TensorLayout layout);
/// The LSE that goes with `q`, or with an output.
Operand checked_lse(std::string_view name, const Tensor& lse, const Tensor& q, TensorLayout layout);

/// The part of those checks that needs no tensors.
void check_attention_variant(DType dtype, DType out_dtype, std::int64_t dim, std::int64_t dim_v);

}  // namespace warpkiln::api
