#include "api/c/boundary.h"

namespace warpkiln::api::c {
namespace {

MatmulOptions matmul_options(const wk_matmul_options* options) {
  const wk_matmul_options given = fields_of("options", options);
  return {.x_scale = number_or_tensor(given.x_scale, "x_scale_tensor", given.x_scale_tensor).value_or(1.0),
          .bias = optional_tensor("bias", given.bias),
          .group_offsets = optional_tensor("group_offsets", given.group_offsets),
          .workspace = optional_tensor("workspace", given.workspace),
          .device = text_from(given.device),
          .stream = given.stream};
}

}  // namespace

extern "C" wk_status wk_scaled_matmul(const wk_tensor* x, const wk_tensor* weights, const wk_tensor* scales,
                                      const wk_tensor* out, const wk_matmul_options* options) {
  return guarded([&] {
    warpkiln::scaled_matmul(tensor_from("x", x), tensor_from("weights", weights), tensor_from("scales", scales),
                            tensor_from("out", out), matmul_options(options));
  });
}

extern "C" wk_status wk_matmul_workspace_bytes(const wk_tensor* x, const wk_tensor* weights, const wk_tensor* scales,
                                               const wk_tensor* out, const wk_matmul_options* options, int64_t* bytes) {
  return guarded([&] {
    *present("bytes", bytes) =
        matmul_workspace_bytes(tensor_from("x", x), tensor_from("weights", weights), tensor_from("scales", scales),
                               tensor_from("out", out), matmul_options(options));
  });
}

extern "C" wk_status wk_quantize_mxfp4(const wk_tensor* w, const wk_tensor* weights, const wk_tensor* scales) {
  return guarded(
      [&] { quantize_mxfp4(tensor_from("w", w), tensor_from("weights", weights), tensor_from("scales", scales)); });
}

extern "C" wk_status wk_dequantize_mxfp4(const wk_tensor* weights, const wk_tensor* scales, const wk_tensor* w) {
  return guarded(
      [&] { dequantize_mxfp4(tensor_from("weights", weights), tensor_from("scales", scales), tensor_from("w", w)); });
}

}  // namespace warpkiln::api::c
