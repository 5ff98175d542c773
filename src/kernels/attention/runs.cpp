#include "kernels/attention/runs.h"

#include <limits>

#include "kernels/tiling.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

Value wanted_parts(const AttentionArguments& with, const Value& blocks) {
  return maximum((blocks - 1) / divide_up(long_run_keys, with.schedule.keys) + 1, with.usual_parts);
}

/// The whole block looks, a tile of lengths at a time.
Value longest_length(const lang::GlobalTensor& lengths) {
  constexpr int rows = 64, columns = 2;
  const lang::Buffer longest = lang::local(1);
  for_range(0, tiles_over(lengths.size(0), rows * columns), [&](const Value& step) {
    const Value sequence = (step * rows + lang::row_numbers(rows)) * columns + lang::column_numbers(columns);
    const Value length = clamp(gather(lengths, {sequence}), 0, std::numeric_limits<int>::max());
    atomic_maximum(longest, lang::full(rows, columns, 0, DType::i32), convert(length, DType::i32));
  });
  lang::sync();
  return read(longest, 0);
}

}  // namespace

Value blocks_in_run(const AttentionArguments& with, const Value& blocks, const Value& most_parts) {
  return maximum((blocks - 1) / minimum(wanted_parts(with, blocks), most_parts) + 1, with.least_part_blocks);
}

Value parts_in_use(const AttentionArguments& with) {
  if (!with.schedule.split_keys) return 1;
  const Value room = with.part_outs.size(1);
  if (!with.problem.kv_lengths) return room;
  // The sinks and the window may each end in a partial block.
  const Value blocks =
      maximum(tiles_over(longest_length(with.kv_lengths), with.schedule.keys), 1) + (with.problem.left_window ? 2 : 0);
  return minimum(minimum(wanted_parts(with, blocks), room), (blocks - 1) / with.least_part_blocks + 1);
}

}  // namespace warpkiln::kernels
