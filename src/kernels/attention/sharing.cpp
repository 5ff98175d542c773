// The numbers here follow from the sizes of tiles and chips. None has been tuned on a GPU.
#include "kernels/attention/sharing.h"

#include <algorithm>

#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

/// Up to here a tile of one head would be mostly idle rows.
constexpr int few_queries = 32;

// The fewest keys that are worth a job of their own.
constexpr int keys_on_an_idle_chip = 128;
constexpr int keys_on_a_busy_chip = 512;
constexpr int keys_for_a_thread_or_tall_tile = 2048;

constexpr int most_chosen_parts = 64;
constexpr int invariant_parts = 32;
/// Enough for speculative decoding. Each sequence of a ragged batch has scratch memory for so many.
constexpr int invariant_split_queries = 4;

/// The fewest parts that keep most of the `slots` busy in every wave of jobs, or else the best.
int parts_to_fill(std::int64_t jobs, std::int64_t slots, std::int64_t most) {
  int best = 1;
  double best_share = 0;
  for (int parts = 1; parts <= std::min<std::int64_t>(most, most_chosen_parts) && best_share < 0.85; ++parts) {
    const double share = static_cast<double>(jobs * parts) / static_cast<double>(round_up(jobs * parts, slots));
    if (share <= best_share) continue;
    best = parts;
    best_share = share;
  }
  return best;
}

bool splits_invariantly(const AttentionProblem& problem, std::int64_t seq_q) {
  return problem.ragged() || seq_q <= few_queries;
}

}  // namespace

int heads_to_pack(std::int64_t seq_q, const Grid& grid, int rows) {
  if (grid.group <= 1 || seq_q > few_queries) return 1;
  const std::int64_t parts = std::max<std::int64_t>(grid.most_keys / keys_on_an_idle_chip, 1);
  const std::int64_t jobs = grid.heads / grid.group * divide_up(seq_q * grid.group, rows);
  if (!grid.batch_invariant && jobs < divide_up(std::int64_t{grid.cores / 2}, parts)) return 1;
  int heads = static_cast<int>(std::min<std::int64_t>(grid.group, rows));
  while (grid.group % heads != 0) --heads;
  return heads;
}

KeySplit split_for(const AttentionProblem& problem, const AttentionSchedule& schedule, const target::Target& target,
                   std::int64_t seq_q, const Grid& grid) {
  const std::int64_t ragged_queries = grid.batch_invariant ? invariant_split_queries : 2 * seq_q;
  const std::int64_t queries =
      std::min<std::int64_t>(schedule.tile_queries(), problem.ragged() ? ragged_queries : seq_q);
  // The sinks and the window may each end in a partial block.
  const std::int64_t blocks = divide_up(grid.most_keys, schedule.keys) + (problem.left_window ? 2 : 0);
  const auto at_most = [&](std::int64_t parts, int least_keys) {
    const int least_blocks = divide_up(least_keys, schedule.keys);
    const std::int64_t needed = std::max<std::int64_t>(divide_up(blocks, least_blocks), 1);
    return KeySplit{static_cast<int>(std::min(parts, needed)), least_blocks, queries};
  };
  if (grid.splits > 0) return at_most(grid.splits, 1);
  const bool coarse = !target.is_gpu() || seq_q > few_queries;
  if (grid.batch_invariant) {
    return at_most(splits_invariantly(problem, seq_q) ? invariant_parts : 1,
                   target.is_gpu() ? keys_on_a_busy_chip : keys_for_a_thread_or_tall_tile);
  }

  const std::int64_t slots = std::int64_t{grid.cores} * schedule.resident_blocks;
  const std::int64_t jobs = std::max<std::int64_t>(
      grid.heads / schedule.packed_heads * divide_up(seq_q, schedule.tile_queries()) * value_splits(problem, schedule),
      1);
  const bool idle = 2 * jobs <= slots;
  const int least_keys = coarse ? keys_for_a_thread_or_tall_tile : (idle ? keys_on_an_idle_chip : keys_on_a_busy_chip);
  if (seq_q <= few_queries && (problem.kv_lengths || problem.ragged())) {
    // Only the device knows the lengths, and one sequence may have nearly all the keys.
    const std::int64_t alone = divide_up(slots, divide_up(jobs, std::max<std::int64_t>(grid.sequences, 1)));
    return at_most(std::min<std::int64_t>(alone, most_chosen_parts), least_keys);
  }
  if (seq_q > few_queries && (!idle || problem.ragged())) return {};
  return at_most(parts_to_fill(jobs, slots, grid.most_keys / least_keys), least_keys);
}

bool should_split(const AttentionProblem& problem, const AttentionSchedule& schedule, const target::Target& target,
                  std::int64_t seq_q, const Grid& grid) {
  if (grid.splits > 0) return grid.splits > 1;
  if (grid.batch_invariant) return splits_invariantly(problem, seq_q);
  return split_for(problem, schedule, target, seq_q, grid).parts > 1;
}

}  // namespace warpkiln::kernels
