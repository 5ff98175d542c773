#pragma once

#include <gtest/gtest.h>

#include "lang/kernel.h"
#include "runtime/vulkan/device.h"
#include "runtime/vulkan/instance.h"
#include "runtime/vulkan/shaderc.h"
#include "support/vulkan.h"

namespace warpkiln::test {

/// Attention as llama.cpp's shader for cooperative matrices does it: 16 queries by 64 keys, with each block's P V
/// summed in f16 from zero. It takes q [16,16], k and v [n,16], all f16, and an f32 output.
inline ir::Kernel half_accumulator_kernel() {
  using lang::Value;
  return lang::build_kernel("half_accumulator", {.warps = 4}, [] {
    const auto rows = [](DType dtype) {
      return lang::tensor_argument(dtype, {ir::any_size, 16}, 16 / numeric::bytes(dtype));
    };
    const lang::GlobalTensor q = rows(DType::f16);
    const lang::GlobalTensor k = rows(DType::f16);
    const lang::GlobalTensor v = rows(DType::f16);
    const lang::GlobalTensor out = rows(DType::f32);
    Value top = lang::full(16, 1, -1e30);
    Value sum = lang::full(16, 1, 0);
    Value weighted = lang::full(16, 16, 0);
    for_range(0, k.size(0) / 64, [&](const Value& block) {
      const Value scores = dot(load(q, {0, 0}, 16, 16), transpose(load(k, {block * 64, 0}, 64, 16))) * 0.25;
      const Value old = std::exchange(top, maximum(top, row_maxima(scores)));
      const Value weights = exp(scores - top);
      const Value part = dot(round_to(weights, DType::f16), load(v, {block * 64, 0}, 64, 16), DType::f16);
      sum = sum * exp(old - top) + row_sums(weights);
      weighted = weighted * exp(old - top) + convert(part, DType::f32);
    });
    store(out, {0, 0}, weighted / sum);
  });
}

}  // namespace warpkiln::test
