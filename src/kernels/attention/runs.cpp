#include "kernels/attention/runs.h"

#include <limits>

#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

Value wanted_parts(const AttentionArguments& with, const Value& blocks) {
  return maximum((blocks - 1) / divide_up(long_run_keys(with.problem), with.schedule.keys) + 1, with.usual_parts);
}

/// A window bounds the keys that one tile sees, however long its sequence is.
Value most_keys_seen(const AttentionArguments& with) {
  constexpr int longest = std::numeric_limits<int>::max();
  if (!with.problem.left_window || !with.problem.causal) return longest;
  return clamp(with.left + with.right + with.sink_tokens + with.schedule.tile_queries(), 1, longest);
}

}  // namespace

Value blocks_in_run(const AttentionArguments& with, const Value& blocks, const Value& most_parts) {
  return maximum((blocks - 1) / minimum(wanted_parts(with, blocks), most_parts) + 1, with.least_part_blocks);
}

Value most_parts_for(const AttentionArguments& with, const Value& length) {
  const Value keys = convert(clamp(length, 1, most_keys_seen(with)), DType::i32);
  // The sinks and the window may each end in a partial block.
  const Value blocks = (keys - 1) / with.schedule.keys + (with.problem.sink_tokens ? 2 : 1);
  const Value room = with.part_outs.size(1);
  return minimum(minimum(wanted_parts(with, blocks), room), (blocks - 1) / with.least_part_blocks + 1);
}

}  // namespace warpkiln::kernels
