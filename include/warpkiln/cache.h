// Writing new keys and values to a cache, and rotary embedding.
#pragma once

#include <optional>
#include <string>

#include "warpkiln/tensor.h"

namespace warpkiln {

/// Turns each pair (x, y) among the first 2 `pairs` columns of a row into (x cos - y sin, y cos + x sin).
struct Rotary {
  Tensor cos, sin;           ///< [positions, pairs], of one type: f32, f16 or bf16.
  bool interleaved = false;  ///< Pairs are neighbouring columns. Otherwise column d goes with d + pairs.
};

struct AppendOptions {
  TensorLayout layout = TensorLayout::bshd;
  /// How many keys each sequence has before the call: a number, or [batch]. The caller advances them.
  IntegerOrTensor kv_lengths = std::int64_t{0};
  std::optional<Tensor> page_table{};  ///< As `attention` takes it.
  std::optional<Tensor> cu_seqlens{};  ///< [batch + 1]. With it, k and v are [tokens, kv_heads, dim].
  std::optional<Rotary> rotary{};      ///< For the keys, by their positions in the cache.
  /// For an fp8 cache, which holds the values divided by these. A tensor is [], [n] or [batch, n], where n is 1 or
  /// `kv_heads`.
  std::optional<RealOrTensor> k_scale{};
  std::optional<RealOrTensor> v_scale{};
  std::string device{};
  void* stream = nullptr;
};

/// Writes k and v, [batch, new, kv_heads, dim], after what each sequence has in the caches. Those are shaped as
/// `attention` takes them, and may have another type. Where the lengths or the table are on a GPU, tokens that have no
/// slot are dropped; on the host they are an error.
void append_to_cache(const Tensor& k_cache, const Tensor& v_cache, const Tensor& k, const Tensor& v,
                     const AppendOptions& options = {});
/// For a cache whose values are a view of its keys.
void append_to_cache(const Tensor& k_cache, const Tensor& k, const AppendOptions& options = {});

struct RotateOptions {
  TensorLayout layout = TensorLayout::bshd;
  /// Of each sequence's first token: a number, or [batch]. Or of every token: [batch, length].
  IntegerOrTensor positions = std::int64_t{0};
  std::optional<Tensor> cu_seqlens{};  ///< [batch + 1]. With it, x and out are [tokens, heads, dim].
  std::string device{};
  void* stream = nullptr;
};

/// Rotary embedding of x, [batch, length, heads, dim], into an `out` of that shape which does not overlap it.
void rotate(const Tensor& x, const Tensor& out, const Rotary& rotary, const RotateOptions& options = {});

}  // namespace warpkiln
