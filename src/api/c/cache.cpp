#include "api/c/boundary.h"

namespace warpkiln::api::c {
namespace {

AppendOptions append_options(const wk_append_options* options) {
  const wk_append_options given = fields_of("options", options);
  AppendOptions own;
  own.device = text_from(given.device);
  own.stream = given.stream;
  own.layout = layout_from(given.layout);
  own.kv_lengths = integer_or_tensor(given.kv_lengths, "kv_lengths_tensor", given.kv_lengths_tensor);
  own.page_table = optional_tensor("page_table", given.page_table);
  own.cu_seqlens = optional_tensor("cu_seqlens", given.cu_seqlens);
  if (given.cos != nullptr || given.sin != nullptr) {
    own.rotary = {tensor_from("cos", given.cos), tensor_from("sin", given.sin), given.interleaved != 0};
  }
  own.k_scale = number_or_tensor(given.k_scale, "k_scale_tensor", given.k_scale_tensor);
  own.v_scale = number_or_tensor(given.v_scale, "v_scale_tensor", given.v_scale_tensor);
  return own;
}

}  // namespace

extern "C" wk_status wk_append_to_cache(const wk_tensor* k_cache, const wk_tensor* v_cache, const wk_tensor* k,
                                        const wk_tensor* v, const wk_append_options* options) {
  return guarded([&] {
    const Tensor cache = tensor_from("k_cache", k_cache);
    const Tensor keys = tensor_from("k", k);
    if (v_cache == nullptr && v == nullptr) return warpkiln::append_to_cache(cache, keys, append_options(options));
    warpkiln::append_to_cache(cache, tensor_from("v_cache", v_cache), keys, tensor_from("v", v),
                              append_options(options));
  });
}

extern "C" wk_status wk_rotate(const wk_tensor* x, const wk_tensor* out, const wk_tensor* cos, const wk_tensor* sin,
                               const wk_rotate_options* options) {
  return guarded([&] {
    const wk_rotate_options given = fields_of("options", options);
    warpkiln::rotate(tensor_from("x", x), tensor_from("out", out),
                     {tensor_from("cos", cos), tensor_from("sin", sin), given.interleaved != 0},
                     {.layout = layout_from(given.layout),
                      .positions = integer_or_tensor(given.positions, "positions_tensor", given.positions_tensor),
                      .cu_seqlens = optional_tensor("cu_seqlens", given.cu_seqlens),
                      .device = text_from(given.device),
                      .stream = given.stream});
  });
}

}  // namespace warpkiln::api::c
