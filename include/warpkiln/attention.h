#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "warpkiln/formula.h"
#include "warpkiln/tensor.h"

namespace warpkiln {

/// Where the queries stand among the keys: the last query at the last key, or the first at the first.
enum class Align : std::uint8_t { bottom_right, top_left };

/// How many keys a query sees on each side of its own position, inclusive. An absent bound is no bound.
struct Window {
  std::optional<std::int64_t> left{};
  std::optional<std::int64_t> right{};
};

/// Set the fields by name, as in `{.causal = true}`. Later versions add fields, whose defaults change nothing.
///
/// The tensors that are read here are where q is, or on the host. Those of scores are f32, f16 or bf16.
struct AttentionOptions {
  TensorLayout layout = TensorLayout::bshd;  ///< Of q, k, v and out, unless they are ragged.
  std::optional<double> scale{};             ///< Any finite number. By default 1 / sqrt(dim).
  bool causal = false;                       ///< Each query sees the keys up to its own position.
  Align align = Align::bottom_right;
  /// The first query's position: a number, or [batch]. It takes the place of `align`.
  std::optional<IntegerOrTensor> q_offset{};

  Window window{};
  std::int64_t sink_tokens = 0;         ///< The first keys, which the window's left bound does not hide.
  std::optional<Tensor> sink_logits{};  ///< [heads]: one more score in each softmax, with no value.
  std::optional<double> softcap{};      ///< Positive. Each score becomes softcap tanh(score / softcap).

  /// Added to the scores. It broadcasts to [batch, heads, queries, keys] by NumPy's rules.
  std::optional<Tensor> bias{};
  /// Boolean, and true where a query sees a key. It broadcasts as `bias` does.
  std::optional<Tensor> mask{};
  /// [heads] or [batch, heads]. Each score loses its slope times the distance from its query to its key.
  std::optional<Tensor> alibi_slopes{};

  double dropout = 0;                      ///< The chance that a weight is dropped, from 0 to 1.
  IntegerOrTensor seed = std::int64_t{0};  ///< Of the dropout. A tensor has one element.

  /// Your own functions; see "warpkiln/formula.h". In a ragged batch each sequence counts its queries and keys from 0.
  ScoreMod score_mod{};
  MaskMod mask_mod{};

  /// For a ragged batch: [batch + 1], i32 or i64, rising from 0. Sequence b has the tokens from element b up to element
  /// b + 1. With the first, q and out are [tokens, heads, dim], and with the second, k and v are.
  std::optional<Tensor> cu_seqlens_q{};
  std::optional<Tensor> cu_seqlens_k{};

  /// [batch], i32 or i64: how many of its keys each sequence has. It takes the place of `cu_seqlens_k`, like the next.
  std::optional<Tensor> kv_lengths{};
  /// [batch, pages], i32 or i64: the pages of each sequence, in order. The first axis of k and v then counts pages, and
  /// their length is that of a page.
  std::optional<Tensor> page_table{};

  /// For fp8 inputs, whose true values are their codes times these. A tensor is [], [n] or [batch, n], where n is 1,
  /// `heads` or `kv_heads`.
  std::optional<RealOrTensor> q_scale{};
  std::optional<RealOrTensor> k_scale{};
  std::optional<RealOrTensor> v_scale{};

  /// The most jobs, from 1 to 128, that share the keys of one tile. By default, enough to keep the device busy.
  std::optional<std::int64_t> splits{};
  /// A sequence's bits do not depend on the rest of the batch.
  bool batch_invariant = false;

  /// Receives the natural log of each query's softmax denominator: f32, [batch, heads, queries], or [heads, tokens] if
  /// the batch is ragged.
  std::optional<Tensor> lse{};
  /// Scratch memory where q is: one contiguous axis of at least `workspace_bytes`, with any type and contents. Without
  /// it, warpkiln keeps some for each stream.
  std::optional<Tensor> workspace{};

  /// One of `devices()`. By default, where the data is. Host tensors given to a GPU are copied there and back.
  std::string device{};
  /// The `CUstream` or `cudaStream_t` to queue the work on. Null is the default stream.
  void* stream = nullptr;

  /// Gradients repeat bit for bit, even where adding in any order is faster. The forward pass always does.
  bool deterministic = false;
};

/// out = softmax(scale q k^T) v. In the default layout:
///
///     q    [batch, queries, heads,    dim]
///     k    [batch, keys,    kv_heads, dim]
///     v    [batch, keys,    kv_heads, dim_v]
///     out  [batch, queries, heads,    dim_v]
///
/// q, k and v share one type: f32, f16, bf16, e4m3 or e5m2. Or q is f16 or bf16, and k and v are one kind of fp8. `out`
/// may have any of the first three, and beside an fp8 q any of the five. `heads` is a multiple of `kv_heads`.
///
/// With tensors on a GPU the call returns once the work is queued; otherwise once it is done. The first call of each
/// variant compiles it. Threads may call at the same time. Throws the errors of "warpkiln/error.h".
void attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
               const AttentionOptions& options = {});

/// The size of `workspace` that `attention` needs with these arguments, which is often 0. Nothing is written.
std::int64_t workspace_bytes(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                             const AttentionOptions& options = {});

/// An output of attention, and its LSE.
struct AttentionResult {
  Tensor out, lse;
};

struct MergeOptions {
  TensorLayout layout = TensorLayout::bshd;  ///< Of outputs with 4 axes. Those with 3 are ragged.
  std::string device{};
  void* stream = nullptr;
};

/// From the same queries' results over two sets of keys, their result over both. The three outputs have one shape, and
/// each is f32, f16 or bf16. A row whose LSE is -inf counts for nothing. Only one of the two should have had sink
/// logits.
void merge_attention(const AttentionResult& first, const AttentionResult& second, const AttentionResult& merged,
                     const MergeOptions& options = {});

}  // namespace warpkiln
