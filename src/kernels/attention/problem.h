#pragma once

#include <optional>

#include "warpkiln/dtype.h"

namespace warpkiln::kernels {

class Formula;

/// A tensor with an element for each score: a bias or a mask.
struct ScoreTensor {
  DType dtype = DType::f32;
  bool per_query = true;  ///< Otherwise one row serves all queries.
  bool aligned = false;   ///< In the sense of `AttentionProblem::aligned`.

  bool operator==(const ScoreTensor&) const = default;
};

/// What is compiled in. Lengths, head counts, strides and the values of options are not. An optional type is that of an
/// array which the call has.
struct AttentionProblem {
  DType dtype = DType::bf16;
  DType out_dtype = DType::bf16;
  int dim = 0;
  int dim_v = 0;
  bool causal = false;  ///< There is a bound on the right, which is 0 for a causal mask proper.
  /// No tensor is empty, and each row of q, k, v and out is contiguous, starts at a multiple of 16 bytes and has a
  /// multiple of 16 bytes. Axes longer than 1 have positive strides, below 2^40 bytes.
  bool aligned = true;
  /// For v, `aligned` speaks of columns. Only if `blocks_are_aligned`, and not paged.
  bool v_column_major = false;
  bool shared_kv = false;  ///< k and v have a batch of 1, which serves all of q's.
  bool v_in_k = false;     ///< v is the first columns of k, and fewer than all. Not with `k_starts`.

  bool left_window = false;
  bool sink_tokens = false;  ///< Only with `left_window`.
  bool softcap = false;
  bool dropout = false;
  std::optional<DType> q_offsets, q_starts, k_starts, seed;  ///< i32 or i64. `k_starts` only with `q_starts`.
  std::optional<DType> kv_lengths, page_table;               ///< Likewise. Neither with `k_starts`.
  std::optional<DType> fp8_cache;                            ///< The type of k and v, where q is f16 or bf16.
  std::optional<DType> alibi_slopes, sink_logits;
  std::optional<DType> q_scales, k_scales, v_scales;  ///< Only for fp8.
  std::optional<ScoreTensor> bias, mask;
  const Formula* score_mod = nullptr;
  const Formula* mask_mod = nullptr;

  [[nodiscard]] bool ragged() const { return q_starts.has_value(); }
  [[nodiscard]] DType kv_dtype() const { return fp8_cache.value_or(dtype); }
  /// Whether each row of v is looked up, which can also keep out the rows on both sides of a block.
  [[nodiscard]] bool finds_values() const { return page_table || (kv_lengths && left_window); }
  /// Whether a sequence's last block starts early, so as not to load the rows that follow the sequence.
  [[nodiscard]] bool ends_on_a_block() const { return k_starts || (kv_lengths && !finds_values()); }
  /// Whether every block of keys starts at a multiple of its length.
  [[nodiscard]] bool blocks_are_aligned() const { return !left_window && !ends_on_a_block(); }
  /// Whether a kernel must first work out which blocks can be skipped.
  [[nodiscard]] bool needs_block_map() const { return mask || mask_mod != nullptr; }
  /// Whether whole blocks may be hidden with -inf, unknown to the mask. The fast loop would then run most tiles twice.
  [[nodiscard]] bool may_hide_by_score() const { return bias || score_mod != nullptr; }
  /// Whether anything comes between the last factor of the scores and the softmax.
  [[nodiscard]] bool biases_scores() const { return bias || alibi_slopes || score_mod != nullptr; }
  [[nodiscard]] bool changes_scores() const { return softcap || biases_scores(); }

  bool operator==(const AttentionProblem&) const = default;
};

}  // namespace warpkiln::kernels
