// The bindings name every field, so a field that is added to a struct cannot be overlooked here.
#include "api/attention/keys.h"

namespace warpkiln::api {
namespace {

/// A byte for each.
template <typename... Fields>
std::uint64_t pack(Fields... fields) {
  static_assert(sizeof...(Fields) <= 8);
  std::uint64_t word = 0;
  ((word = word << 8U | static_cast<std::uint8_t>(runtime::code_of(fields))), ...);
  return word;
}

std::uint64_t score_code(const std::optional<kernels::ScoreTensor>& tensor) {
  if (!tensor) return 0;
  const auto& [dtype, per_query, aligned] = *tensor;
  return runtime::code_of(std::optional(dtype)) * 4 + (per_query ? 2 : 0) + (aligned ? 1 : 0);
}

}  // namespace

std::array<std::uint64_t, 4> words_of(const kernels::AttentionProblem& problem) {
  const auto& [dtype, out_dtype, dim, dim_v, causal, aligned, v_column_major, shared_kv, v_in_k, left_window,
               sink_tokens, softcap, dropout, q_offsets, q_starts, k_starts, seed, kv_lengths, page_table, fp8_cache,
               alibi_slopes, sink_logits, q_scales, k_scales, v_scales, bias, mask, score_mod, mask_mod] = problem;
  return {pack(dtype, out_dtype, dim >> 8, dim, dim_v >> 8, dim_v, fp8_cache, v_in_k),
          pack(shared_kv, causal, aligned, v_column_major, left_window, sink_tokens, softcap, dropout),
          pack(q_offsets, q_starts, k_starts, seed, q_scales, k_scales, v_scales),
          pack(alibi_slopes, sink_logits, score_code(bias), score_code(mask), score_mod != nullptr, mask_mod != nullptr,
               kv_lengths, page_table)};
}

runtime::Key key_of(std::string_view kernel, const kernels::AttentionProblem& problem,
                    const kernels::AttentionSchedule& schedule) {
  const auto [shape, features, integers, scores] = words_of(problem);
  const auto& [queries, keys, warps, producer_warps, resident_blocks, q_depth, k_depth, v_depth, sum_columns,
               q_in_registers, skew, join_tiles, ping_pong, staged_output, fast_loop, fuse_scale, draw_ahead,
               value_columns, column_step, bias_depth, shift_odd_heads, copy_together, share_slots, read_ahead,
               read_slices, preread, fp8_dots, settle_keys, shelve_sums, packed_heads, split_keys, list_parts,
               transposed_dots, early_start, prefetch_keys, merge_rows, merge_columns] = schedule;
  return runtime::Key(kernel, shape, features, integers, scores, reinterpret_cast<std::uintptr_t>(problem.score_mod),
                      reinterpret_cast<std::uintptr_t>(problem.mask_mod), queries, keys, warps, producer_warps,
                      resident_blocks, q_depth, k_depth, v_depth, sum_columns, q_in_registers, skew, join_tiles,
                      ping_pong, staged_output, fast_loop, fuse_scale, draw_ahead, value_columns, column_step,
                      bias_depth, shift_odd_heads, copy_together, share_slots, read_ahead, read_slices, preread,
                      fp8_dots, settle_keys, shelve_sums, packed_heads, split_keys, list_parts, transposed_dots,
                      early_start, prefetch_keys, merge_rows, merge_columns);
}

}  // namespace warpkiln::api
