// To and from mxfp4, on the host.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "api/matmul/checks.h"
#include "api/tensor_checks.h"
#include "ir/opcode.h"
#include "numeric/dtype.h"
#include "numeric/element.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln {
namespace {

/// The three tensors, with the same leading axes.
struct Quantized {
  api::Operand w, weights, scales;
};

Quantized checked_mxfp4(const Tensor& w, const Tensor& weights, const Tensor& scales) {
  const Quantized all{{"w", w}, {"weights", weights}, {"scales", scales}};
  if (w.dtype != DType::f64) api::check_float("w", w.dtype);
  if (w.rank == 0 || w.shape[w.rank - 1] % ir::scale_block != 0) {
    fail<ArgumentError>("w must have a last axis K that is a multiple of 32, but has the shape {}; pad it with zeros",
                        api::shape_text(w));
  }
  Tensor wanted = scales;
  wanted.shape[w.rank - 1] = api::check_mxfp4(weights, scales, w.rank - 1, "...");
  if (!api::same_shape(w, wanted)) {
    fail<ArgumentError>("w must have the shape {}, as the weights and scales say, but has {}", api::shape_text(wanted),
                        api::shape_text(w));
  }
  for (const api::Operand* operand : {&all.w, &all.weights, &all.scales}) {
    const Location location = operand->tensor().location;
    require(location.memory == Memory::host, "{} must be in host memory, but is in {}", operand->name(),
            api::location_text(location));
  }
  return all;
}

/// Where one block lies in each tensor, in elements.
struct BlockPlace {
  std::int64_t value = 0, byte = 0, scale = 0;
};

template <typename Visit>
void for_each_block(const Tensor& w, const Tensor& weights, const Tensor& scales, const Visit& visit) {
  if (api::is_empty(w)) return;
  const int last = w.rank - 1;
  std::int64_t rows = 1;
  for (int axis = 0; axis < last; ++axis) rows *= w.shape[axis];
  const std::int64_t block_step = weights.strides[last] * (weights.rank == w.rank ? ir::scale_block / 2 : 1);
  const auto visit_row = [&](std::int64_t row) {
    BlockPlace start;
    for (int axis = last - 1; axis >= 0; row /= w.shape[axis--]) {
      const std::int64_t index = row % w.shape[axis];
      start = {start.value + index * w.strides[axis], start.byte + index * weights.strides[axis],
               start.scale + index * scales.strides[axis]};
    }
    for (std::int64_t block = 0; block < scales.shape[last]; ++block) {
      visit(BlockPlace{start.value + block * ir::scale_block * w.strides[last], start.byte + block * block_step,
                       start.scale + block * scales.strides[last]});
    }
  };
  const int threads = runtime::default_thread_count();
  const std::int64_t share = divide_up(rows, threads);
  runtime::parallel_for(threads, threads, [&](int part) {
    for (std::int64_t row = part * share; row < std::min(rows, (part + 1) * share); ++row) visit_row(row);
  });
}

std::int64_t last_stride(const Tensor& tensor) { return tensor.strides[tensor.rank - 1]; }

}  // namespace

void quantize_mxfp4(const Tensor& w, const Tensor& weights, const Tensor& scales) {
  const Quantized all = checked_mxfp4(w, weights, scales);
  for (const api::Operand* output : {&all.weights, &all.scales}) {
    api::check_writable(*output);
    api::check_apart(*output, all.w);
  }
  api::check_apart(all.weights, all.scales);

  for_each_block(w, weights, scales, [&](const BlockPlace& at) {
    std::array<double, ir::scale_block> block{};
    double largest = 0;
    bool finite = true;
    for (int index = 0; index < ir::scale_block; ++index) {
      block[index] = numeric::load(w.data, at.value + index * last_stride(w), w.dtype);
      largest = std::max(largest, std::abs(block[index]));
      finite = finite && std::isfinite(block[index]);
    }
    // The greatest power of two in e2m1 is 4.
    const double scale = finite ? std::ldexp(1.0, std::ilogb(std::clamp(largest / 4, 0x1p-127, 0x1p127)))
                                : std::numeric_limits<double>::quiet_NaN();
    numeric::store(scales.data, at.scale, DType::e8m0, scale);
    const auto code = [&](int index) { return finite ? numeric::encode(block[index] / scale, DType::e2m1) : 0; };
    for (int byte = 0; byte < ir::scale_block / 2; ++byte) {
      numeric::store_code(weights.data, at.byte + byte * last_stride(weights), DType::u8,
                          code(2 * byte) | code(2 * byte + 1) << 4);
    }
  });
}

void dequantize_mxfp4(const Tensor& weights, const Tensor& scales, const Tensor& w) {
  const Quantized all = checked_mxfp4(w, weights, scales);
  api::check_writable(all.w);
  api::check_apart(all.w, all.weights);
  api::check_apart(all.w, all.scales);

  for_each_block(w, weights, scales, [&](const BlockPlace& at) {
    const double scale = numeric::load(scales.data, at.scale, DType::e8m0);
    for (int index = 0; index < ir::scale_block; ++index) {
      const std::int64_t byte = at.byte + index / 2 * last_stride(weights);
      numeric::store(w.data, at.value + index * last_stride(w), w.dtype,
                     numeric::load(weights.data, 2 * byte + index % 2, DType::e2m1) * scale);
    }
  });
}

}  // namespace warpkiln
