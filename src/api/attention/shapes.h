// How the options shape attention's tensors.
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>

#include "api/formula.h"
#include "numeric/fp8.h"
#include "warpkiln/attention.h"

namespace warpkiln::api {

inline bool is_ragged(const AttentionOptions& options) { return options.cu_seqlens_q.has_value(); }
inline bool has_cache(const AttentionOptions& options) { return options.kv_lengths || options.page_table; }

/// The axes of a tensor of heads, for a message.
std::string_view axes_text(bool ragged, TensorLayout layout);

/// q, k, v or out as [batch, heads, length, dim], or if it has 3 axes as [1, heads, tokens, dim].
Tensor heads_first(const Tensor& tensor, TensorLayout layout);
inline Tensor heads_first(const Tensor& tensor, const AttentionOptions& options) {
  return heads_first(tensor, options.layout);
}

/// Dense outputs for inputs that have been checked. They have no data.
Tensor out_for(const Tensor& q, const Tensor& v, DType dtype);
Tensor lse_for(const Tensor& q, TensorLayout layout);
inline Tensor lse_for(const Tensor& q, const AttentionOptions& options) { return lse_for(q, options.layout); }

/// The type of the output where the caller names none.
inline DType usual_out_dtype(DType inputs) { return numeric::is_fp8(inputs) ? DType::bf16 : inputs; }

/// Calls `visit(name, scale)` for each of the scales of q, k and v that is given.
template <typename Options, typename Visit>
void for_each_scale(Options& options, const Visit& visit) {
  if (options.q_scale) visit("q_scale", *options.q_scale);
  if (options.k_scale) visit("k_scale", *options.k_scale);
  if (options.v_scale) visit("v_scale", *options.v_scale);
}

/// Calls `visit(name, tensor)` for each tensor in the options that is read.
template <typename Options, typename Visit>
void for_each_input(Options& options, const Visit& visit) {
  if (auto* offsets = options.q_offset ? std::get_if<Tensor>(&*options.q_offset) : nullptr) visit("q_offset", *offsets);
  if (options.sink_logits) visit("sink_logits", *options.sink_logits);
  if (options.bias) visit("bias", *options.bias);
  if (options.mask) visit("mask", *options.mask);
  if (options.alibi_slopes) visit("alibi_slopes", *options.alibi_slopes);
  if (auto* seed = std::get_if<Tensor>(&options.seed)) visit("seed", *seed);
  if (options.cu_seqlens_q) visit("cu_seqlens_q", *options.cu_seqlens_q);
  if (options.cu_seqlens_k) visit("cu_seqlens_k", *options.cu_seqlens_k);
  if (options.kv_lengths) visit("kv_lengths", *options.kv_lengths);
  if (options.page_table) visit("page_table", *options.page_table);
  for_each_scale(options, [&](std::string_view name, auto& scale) {
    if (auto* scales = std::get_if<Tensor>(&scale)) visit(name, *scales);
  });
}

/// The same for the arrays that `score_mod` and then `mask_mod` look into.
template <typename Visit>
void for_each_captured(const AttentionOptions& options, const Visit& visit) {
  if (options.score_mod) {
    for (const Tensor& array : arrays_of(options.score_mod)) visit("an array of score_mod", array);
  }
  if (options.mask_mod) {
    for (const Tensor& array : arrays_of(options.mask_mod)) visit("an array of mask_mod", array);
  }
}

}  // namespace warpkiln::api
