#pragma once

#include <cstdint>
#include <string_view>
#include <variant>

#include "warpkiln/matmul.h"

namespace warpkiln::api {

/// Calls `visit(name, tensor)` for each tensor in the options.
template <typename Options, typename Visit>
void for_each_matmul_input(Options& options, const Visit& visit) {
  if (auto* scales = std::get_if<Tensor>(&options.x_scale)) visit("x_scale", *scales);
  if (options.bias) visit("bias", *options.bias);
  if (options.group_offsets) visit("group_offsets", *options.group_offsets);
}

void check_matmul_variant(DType x_dtype, DType out_dtype, std::int64_t k);

/// That `weights` and `scales` are mxfp4 with `axes` axes before K, named as in "E, N". Returns K.
std::int64_t check_mxfp4(const Tensor& weights, const Tensor& scales, int axes, std::string_view names);

/// A dense output with no data. Checks all the inputs.
Tensor matmul_out_for(const Tensor& x, const Tensor& weights, const Tensor& scales, DType dtype,
                      const MatmulOptions& options);

void check_matmul_arguments(const Tensor& x, const Tensor& weights, const Tensor& scales, const Tensor& out,
                            const MatmulOptions& options);

}  // namespace warpkiln::api
