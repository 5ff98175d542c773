// Matrix products with weights in mxfp4: four bits each (e2m1), and a power of two (e8m0) for each 32 of a row.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "warpkiln/tensor.h"

namespace warpkiln {

/// Set the fields by name, as in `{.x_scale = 0.5}`. The tensors are where x is, or on the host.
struct MatmulOptions {
  RealOrTensor x_scale = 1.0;    ///< A tensor has one element, or is [M].
  std::optional<Tensor> bias{};  ///< [N], or with experts also [E, N]. It is f32, f16 or bf16.
  /// [E + 1], i32 or i64, rising from 0. The rows from element e up to element e + 1 use expert e, and the weights and
  /// scales have one more axis in front. Rows of `out` past the last offset become zero.
  std::optional<Tensor> group_offsets{};
  /// Scratch memory where x is: one contiguous axis of at least `matmul_workspace_bytes`, with any type and contents.
  /// Without it, warpkiln keeps some for each stream, and for each graph that has captured a call.
  std::optional<Tensor> workspace{};

  /// One of `devices()`. By default, where the data is. Host tensors given to a GPU are copied there and back.
  std::string device{};
  /// The stream to queue the work on. Null is the default stream.
  void* stream = nullptr;
};

/// out = x_scale (x W^T) + bias, summed in f32.
///
///     x        [M, K]                      e4m3, e5m2, bf16 or f16; K is a multiple of 32
///     weights  [N, K/2] or [N, K/32, 16]   u8: two codes each, the low half first
///     scales   [N, K/32]                   e8m0 or u8: 2^(scale - 127), and 255 is NaN
///     out      [M, N]                      f32, f16 or bf16
///
/// With tensors on a GPU the call returns once the work is queued; otherwise once it is done. The first call of each
/// variant compiles it. Threads may call at the same time. Throws the errors of "warpkiln/error.h".
void scaled_matmul(const Tensor& x, const Tensor& weights, const Tensor& scales, const Tensor& out,
                   const MatmulOptions& options = {});

/// The size of `workspace` that `scaled_matmul` needs with these arguments, which is often 0. Nothing is written.
std::int64_t matmul_workspace_bytes(const Tensor& x, const Tensor& weights, const Tensor& scales, const Tensor& out,
                                    const MatmulOptions& options = {});

/// Rounds `w`, floats [..., K] on the host, to `weights` and `scales`, which have the same leading axes and are
/// otherwise as above. As in the OCP MX standard, a block's scale puts its largest magnitude between 4 and 8, and what
/// lies past 6 is clipped. A block with a NaN or an infinity gets the scale NaN.
void quantize_mxfp4(const Tensor& w, const Tensor& weights, const Tensor& scales);

/// The other way. It is exact in f32 and bf16, where a weight that is too large becomes infinite.
void dequantize_mxfp4(const Tensor& weights, const Tensor& scales, const Tensor& w);

}  // namespace warpkiln
