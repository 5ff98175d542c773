// Tuned on an Ice Lake Xeon. Each block of keys and values is copied once for each tile of queries, so tiles are as
// tall as the length fills.
#include <bit>

#include "kernels/attention/tables.h"

namespace warpkiln::kernels {
namespace {

AttentionSchedule tiled(int queries, int keys) {
  // With few queries the time goes to memory, and a fast loop would only be more to compile.
  return {.queries = queries, .keys = keys, .warps = 1, .sum_columns = 1, .fast_loop = queries >= 64};
}

}  // namespace

ScheduleChoice cpu_schedule(const AttentionProblem& /*problem*/, const target::Target& /*target*/, std::int64_t seq_q,
                            std::int64_t /*seq_k*/) {
  if (seq_q <= 1) return {tiled(1, 16), "one query: vectors run along the head, and keys stream through a small block"};
  if (seq_q <= 4) return {tiled(4, 16), "a few queries: vectors run along the head, and they share each block of keys"};
  if (seq_q <= 32) {
    return {tiled(static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(seq_q))), 32), "one short tile holds all"};
  }
  if (seq_q <= 64 || (seq_q > 128 && seq_q <= 192)) return {tiled(64, 64), "half tiles leave fewer rows idle"};
  return {tiled(128, 64), "tall tiles share the cost of fetching keys and values"};
}

}  // namespace warpkiln::kernels
