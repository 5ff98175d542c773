#include <algorithm>

#include "kernels/attention/schedule.h"

namespace warpkiln::kernels {
namespace {

using Schedules = std::vector<AttentionSchedule>;

/// Each schedule under each amendment.
Schedules crossed(const Schedules& schedules, std::initializer_list<std::string_view> amendments) {
  Schedules found;
  for (const AttentionSchedule& schedule : schedules) {
    for (const std::string_view amendment : amendments) found.push_back(amend(schedule, amendment));
  }
  return found;
}

Schedules around(const AttentionSchedule& chosen, const target::Target& target) {
  if (!target.is_gpu()) {
    return crossed(crossed({chosen}, {"queries=32", "queries=64", "queries=128", "queries=256"}),
                   {"keys=32", "keys=64", "keys=128"});
  }
  if (target.vulkan != nullptr) {
    Schedules tiles(4, chosen);
    tiles[1].queries = tiles[2].queries = 2 * chosen.queries;
    tiles[2].warps = 2 * chosen.warps;
    tiles[3].queries = std::max(chosen.queries / 2, 1);
    return crossed(tiles, {"keys=32", "keys=64", "keys=128"});
  }
  if (chosen.v_depth == 0) return crossed({chosen}, {"keys=64", "keys=128"});
  if (chosen.transposed_dots) {
    return crossed(crossed(crossed({chosen}, {"keys=64", "keys=128", "keys=256"}),
                           {"k_depth=2 v_depth=2", "k_depth=3 v_depth=3", "k_depth=4 v_depth=4"}),
                   {"resident_blocks=1", "resident_blocks=2"});
  }
  if (chosen.packed_heads > 1 || chosen.split_keys) {
    return crossed(crossed(crossed({chosen}, {"keys=32", "keys=64", "keys=128"}),
                           {"k_depth=2 v_depth=2", "k_depth=3 v_depth=3", "k_depth=4 v_depth=4"}),
                   {"", "resident_blocks=1"});
  }
  if (chosen.producer_warps == 0) {
    const Schedules tiles = crossed({chosen}, {"queries=64 warps=4", "queries=128 warps=4", "queries=128 warps=8"});
    return crossed(crossed(tiles, {"keys=32", "keys=64", "keys=128"}), {"k_depth=1 v_depth=1", "k_depth=2 v_depth=2"});
  }
  const Schedules tiles =
      crossed({chosen}, {"queries=128 warps=8 q_in_registers=1", "queries=128 warps=8 q_in_registers=0",
                         "queries=192 warps=12 q_in_registers=0", "queries=256 warps=16 q_in_registers=0"});
  return crossed(crossed(tiles, {"", "keys=64", "keys=96", "keys=128"}), {"join_tiles=0", "join_tiles=1"});
}

/// The tiles that a thread holds at once must leave it some registers. Otherwise compiling takes long, for nothing.
bool has_registers(const AttentionProblem& problem, const AttentionSchedule& schedule, const target::Target& target) {
  if (!target.is_gpu()) return true;
  const int columns = tile_width(schedule.value_columns > 0 ? schedule.value_columns : problem.dim_v);
  const int words_in_row = columns + schedule.keys + (schedule.skew ? schedule.keys / 2 : 0) +
                           (schedule.q_in_registers ? tile_width(problem.dim) / 2 : 0);
  const int threads = schedule.warps * target.lanes;
  return schedule.queries * words_in_row / threads + 24 <= std::min((target.registers - 8192) / threads, 240);
}

}  // namespace

std::vector<AttentionSchedule> schedule_candidates(const AttentionProblem& problem, const target::Target& target,
                                                   const AttentionSchedule& chosen) {
  Schedules found{chosen};
  for (const AttentionSchedule& schedule : around(chosen, target)) {
    if (has_registers(problem, schedule, target) && std::find(found.begin(), found.end(), schedule) == found.end()) {
      found.push_back(schedule);
    }
  }
  return found;
}

}  // namespace warpkiln::kernels
