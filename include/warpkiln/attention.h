#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "warpkiln/tensor.h"

namespace warpkiln {

/// The order of a tensor's axes: batch, sequence, heads and dim.
enum class TensorLayout : std::uint8_t { bshd, bhsd };

/// Where the queries stand among the keys: the last query at the last key, or the first at the first.
enum class Align : std::uint8_t { bottom_right, top_left };

/// Set the fields by name, as in `{.causal = true}`. Later versions add fields, whose defaults change nothing.
struct AttentionOptions {
  TensorLayout layout = TensorLayout::bshd;  ///< Of q, k, v and out.
  std::optional<double> scale{};             ///< Any finite number. By default 1 / sqrt(dim).
  bool causal = false;                       ///< Each query sees the keys up to its own position.
  Align align = Align::bottom_right;
  std::optional<std::int64_t> q_offset{};  ///< The first query's position. It takes the place of `align`.

  /// Receives the natural log of each query's softmax denominator: f32, [batch, heads, queries].
  std::optional<Tensor> lse{};

  /// One of `devices()`. By default, where the data is. Host tensors given to a GPU are copied there and back.
  std::string device{};
  /// The `CUstream` or `cudaStream_t` to queue the work on. Null is the default stream.
  void* stream = nullptr;
};

/// out = softmax(scale q k^T) v. In the default layout:
///
///     q    [batch, queries, heads,    dim]
///     k    [batch, keys,    kv_heads, dim]
///     v    [batch, keys,    kv_heads, dim_v]
///     out  [batch, queries, heads,    dim_v]
///
/// q, k and v share one type: f32, f16 or bf16. `out` may have any of the three. `heads` is a multiple of `kv_heads`.
///
/// With tensors on a GPU the call returns once the work is queued; otherwise once it is done. The first call of each
/// variant compiles it. Threads may call at the same time. Throws the errors of "warpkiln/error.h".
void attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
               const AttentionOptions& options = {});

}  // namespace warpkiln
