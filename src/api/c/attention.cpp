#include "api/c/boundary.h"

namespace warpkiln::api::c {
namespace {

Align align_from(wk_align align) {
  require(align == WK_BOTTOM_RIGHT || align == WK_TOP_LEFT, "align must be WK_BOTTOM_RIGHT or WK_TOP_LEFT, but is {}",
          align);
  return align == WK_TOP_LEFT ? Align::top_left : Align::bottom_right;
}

template <typename Number>
std::optional<Number> unless_zero(Number number) {
  return number == 0 ? std::nullopt : std::optional(number);
}

AttentionOptions attention_options(const wk_attention_options* options) {
  const wk_attention_options given = fields_of("options", options);
  AttentionOptions own;
  own.device = text_from(given.device);
  own.stream = given.stream;
  own.workspace = optional_tensor("workspace", given.workspace);
  own.lse = optional_tensor("lse", given.lse);

  own.layout = layout_from(given.layout);
  own.align = align_from(given.align);
  own.causal = given.causal != 0;
  own.batch_invariant = given.batch_invariant != 0;
  own.scale = optional_number(given.scale);
  own.q_offset = number_or_tensor(given.q_offset, "q_offset_tensor", given.q_offset_tensor);
  own.window = {optional_number(given.window_left), optional_number(given.window_right)};
  own.sink_tokens = given.sink_tokens;

  own.sink_logits = optional_tensor("sink_logits", given.sink_logits);
  own.softcap = unless_zero(given.softcap);
  own.bias = optional_tensor("bias", given.bias);
  own.mask = optional_tensor("mask", given.mask);
  own.alibi_slopes = optional_tensor("alibi_slopes", given.alibi_slopes);
  own.dropout = given.dropout;
  own.seed = integer_or_tensor(given.seed, "seed_tensor", given.seed_tensor);

  own.q_scale = number_or_tensor(given.q_scale, "q_scale_tensor", given.q_scale_tensor);
  own.k_scale = number_or_tensor(given.k_scale, "k_scale_tensor", given.k_scale_tensor);
  own.v_scale = number_or_tensor(given.v_scale, "v_scale_tensor", given.v_scale_tensor);

  own.cu_seqlens_q = optional_tensor("cu_seqlens_q", given.cu_seqlens_q);
  own.cu_seqlens_k = optional_tensor("cu_seqlens_k", given.cu_seqlens_k);
  own.kv_lengths = optional_tensor("kv_lengths", given.kv_lengths);
  own.page_table = optional_tensor("page_table", given.page_table);
  own.splits = unless_zero(given.splits);
  own.deterministic = given.deterministic != 0;
  return own;
}

AttentionGradients gradients_from(const wk_attention_gradients* gradients) {
  const wk_attention_gradients given = fields_of("gradients", present("gradients", gradients));
  return {.q = optional_tensor("the gradient of q", given.q),
          .k = optional_tensor("the gradient of k", given.k),
          .v = optional_tensor("the gradient of v", given.v),
          .bias = optional_tensor("the gradient of bias", given.bias),
          .sink_logits = optional_tensor("the gradient of sink_logits", given.sink_logits)};
}

}  // namespace

extern "C" wk_status wk_attention(const wk_tensor* q, const wk_tensor* k, const wk_tensor* v, const wk_tensor* out,
                                  const wk_attention_options* options) {
  return guarded([&] {
    warpkiln::attention(tensor_from("q", q), tensor_from("k", k), tensor_from("v", v), tensor_from("out", out),
                        attention_options(options));
  });
}

extern "C" wk_status wk_workspace_bytes(const wk_tensor* q, const wk_tensor* k, const wk_tensor* v,
                                        const wk_tensor* out, const wk_attention_options* options, int64_t* bytes) {
  return guarded([&] {
    *present("bytes", bytes) = workspace_bytes(tensor_from("q", q), tensor_from("k", k), tensor_from("v", v),
                                               tensor_from("out", out), attention_options(options));
  });
}

extern "C" wk_status wk_merge_attention(const wk_tensor* out_a, const wk_tensor* lse_a, const wk_tensor* out_b,
                                        const wk_tensor* lse_b, const wk_tensor* out, const wk_tensor* lse,
                                        const wk_merge_options* options) {
  return guarded([&] {
    const wk_merge_options given = fields_of("options", options);
    require(given.reserved == 0, "reserved must be 0, but is {}", given.reserved);
    warpkiln::merge_attention({tensor_from("out_a", out_a), tensor_from("lse_a", lse_a)},
                              {tensor_from("out_b", out_b), tensor_from("lse_b", lse_b)},
                              {tensor_from("out", out), tensor_from("lse", lse)},
                              {layout_from(given.layout), text_from(given.device), given.stream});
  });
}

extern "C" wk_status wk_attention_backward(const wk_tensor* d_out, const wk_tensor* q, const wk_tensor* k,
                                           const wk_tensor* v, const wk_tensor* out, const wk_tensor* lse,
                                           const wk_attention_gradients* gradients, const wk_attention_options* options,
                                           const wk_tensor* d_lse) {
  return guarded([&] {
    warpkiln::attention_backward(tensor_from("d_out", d_out), tensor_from("q", q), tensor_from("k", k),
                                 tensor_from("v", v), tensor_from("out", out), tensor_from("lse", lse),
                                 gradients_from(gradients), attention_options(options),
                                 optional_tensor("d_lse", d_lse));
  });
}

extern "C" wk_status wk_backward_workspace_bytes(const wk_tensor* d_out, const wk_tensor* q, const wk_tensor* k,
                                                 const wk_tensor* v, const wk_tensor* out, const wk_tensor* lse,
                                                 const wk_attention_gradients* gradients,
                                                 const wk_attention_options* options, const wk_tensor* d_lse,
                                                 int64_t* bytes) {
  return guarded([&] {
    *present("bytes", bytes) = backward_workspace_bytes(
        tensor_from("d_out", d_out), tensor_from("q", q), tensor_from("k", k), tensor_from("v", v),
        tensor_from("out", out), tensor_from("lse", lse), gradients_from(gradients), attention_options(options),
        optional_tensor("d_lse", d_lse));
  });
}

}  // namespace warpkiln::api::c
