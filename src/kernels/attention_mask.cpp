#include "kernels/attention_mask.h"

#include <limits>

namespace warpkiln::kernels {

using lang::Value;

// The sums are arranged so that none overflows while each length is below 2^31.

Value AttentionMask::reach(const Value& row_end) const {
  return causal ? row_end + minimum(diagonal, seq_k - row_end) : seq_k;
}

Value AttentionMask::blocks(const Value& row) const {
  return (maximum(reach(row + minimum(queries, seq_q - row)), 1) - 1) / keys + 1;
}

Value AttentionMask::clear_blocks(const Value& row) const { return maximum(reach(row + 1), 0) / keys; }

Value AttentionMask::hide(const Value& scores, const Value& row, const Value& key) const {
  const Value seen = broadcast(reach(row + 1 + lang::row_numbers(queries)) - key, queries, 1);
  Value shown = scores;
  if_any(seen < keys,
         [&] { shown = where(lang::column_numbers(keys) < seen, scores, -std::numeric_limits<double>::infinity()); });
  return shown;
}

}  // namespace warpkiln::kernels
