#include "kernels/attention/block_map.h"

#include "kernels/formula/formula.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::kernels {

using lang::Value;

Value map_word_from(const Value& first, const Value& blocks,
                    const std::function<SeenScores(const Value& block)>& count) {
  Value bits = lang::full(1, 1, 0, DType::i32);
  for_range(0, minimum(blocks - first, blocks_in_word), [&](const Value& bit) {
    const auto [seen, all] = count(first + bit);
    bits = bits | where(seen == 0, 0, where(seen == all, 1 << wholly_seen, 1 << partly_seen)) << bit;
  });
  return bits;
}

Value highest_bit(const Value& bits) { return convert(log2(bits + 0.5), DType::i32); }

void for_each_block_in(const Value& word, Value bits, const std::function<void(const Value& block)>& visit) {
  const auto take_one = [&] {
    const Value bit = highest_bit(bits);
    bits = bits ^ Value(1) << bit;
    visit(word * blocks_in_word + bit);
  };
  lang::while_loop([&] { return bits != 0; }, take_one);
}

ir::TensorArgument map_argument(void* data, const AttentionProblem& problem, const AttentionOperands& operands,
                                const MapExtents& extents) {
  const auto varies = [&](int axis, Formula::Input input) {
    return (problem.mask && operands.mask.sizes[axis] > 1) ||
           (problem.mask_mod != nullptr && problem.mask_mod->reads(input));
  };
  const std::int64_t batch =
      varies(0, Formula::Input::batch) || problem.q_offsets || problem.kv_lengths ? operands.q.sizes[0] : 1;
  const std::int64_t heads = varies(1, Formula::Input::head) ? operands.q.sizes[1] : 1;
  // The sinks and the window may each end in a partial block.
  const std::int64_t words = divide_up(extents.whole_blocks + 2, blocks_in_word);
  return dense_argument(data, {batch, divide_up(heads, extents.packed_heads), extents.tiles, words});
}

void check_map_size(const ir::TensorArgument& map) {
  const std::int64_t words = dense_elements(map);
  require(words < 1 << 30, "the map of a mask may have 2^30 words, but this one needs {}", words);
}

}  // namespace warpkiln::kernels
