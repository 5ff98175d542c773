#pragma once

#include "warpkiln/attention.h"

namespace warpkiln::api {

/// Where a layout has the sequence and the heads. The batch is always first and the dim last.
inline int sequence_axis(TensorLayout layout) { return layout == TensorLayout::bshd ? 1 : 2; }
inline int head_axis(TensorLayout layout) { return layout == TensorLayout::bshd ? 2 : 1; }

/// For callers that must know the inputs to be sound before they allocate the outputs.
void check_attention_inputs(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options);

/// Throws `ArgumentError` or `TypeError` at the first rule that is broken. Otherwise it allocates nothing.
void check_attention_arguments(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                               const AttentionOptions& options);

/// The part of those checks that needs no tensors.
void check_attention_variant(DType dtype, DType out_dtype, std::int64_t dim, std::int64_t dim_v);

}  // namespace warpkiln::api
