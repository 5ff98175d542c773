// Tuned on an H100.
#include "kernels/attention/sharing.h"

#include <algorithm>

#include "numeric/dtype.h"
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

/// The parts that fill the fewest waves in which most of the `slots` are busy, or else the best.
int parts_to_fill(std::int64_t jobs, std::int64_t slots, std::int64_t most) {
  most = std::clamp<std::int64_t>(most, 1, most_chosen_parts);
  int best = 1;
  double best_share = 0;
  for (int parts = 1; parts <= most && best_share < 0.85; ++parts) {
    const double share = static_cast<double>(jobs * parts) / static_cast<double>(round_up(jobs * parts, slots));
    if (share <= best_share) continue;
    best = parts;
    best_share = share;
  }
  return static_cast<int>(std::min(round_up(jobs * best, slots) / jobs, most));
}

/// Before any split.
std::int64_t whole_jobs(const AttentionProblem& problem, const AttentionSchedule& schedule, std::int64_t seq_q,
                        const Grid& grid) {
  const std::int64_t tiles = grid.heads / schedule.packed_heads * divide_up(seq_q, schedule.tile_queries());
  return std::max<std::int64_t>(tiles * value_splits(problem, schedule), 1);
}

bool splits_invariantly(const AttentionProblem& problem, std::int64_t seq_q) {
  return problem.ragged() || seq_q <= few_queries;
}

}  // namespace

int long_run_keys(const AttentionProblem& problem) {
  return (problem.dim + problem.dim_v) * numeric::bytes(problem.kv_dtype()) <= 256 ? 8192 : 4096;
}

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
    const int most = static_cast<int>(std::min(parts, needed));
    return KeySplit{most, most, least_blocks, queries};
  };
  if (grid.splits > 0) return at_most(grid.splits, 1);
  const bool coarse = !target.is_gpu() || seq_q > few_queries;
  if (grid.batch_invariant) {
    if (!splits_invariantly(problem, seq_q)) return at_most(1, 1);
    if (!target.is_gpu()) return at_most(invariant_parts, keys_for_a_thread_or_tall_tile);
    // Each part costs a large batch some time, so there are only enough for a lone sequence to fill half of the chip.
    const std::int64_t tiles = grid.heads / std::max<std::int64_t>(grid.sequences, 1) / schedule.packed_heads;
    const std::int64_t usual = std::max<std::int64_t>(grid.cores / 2 / std::max<std::int64_t>(tiles, 1), 1);
    const std::int64_t wanted = std::max(usual, divide_up(blocks, divide_up(long_run_keys(problem), schedule.keys)));
    KeySplit split = at_most(std::min<std::int64_t>(wanted, invariant_parts), keys_on_a_busy_chip);
    split.usual_parts = static_cast<int>(std::min<std::int64_t>(usual, split.parts));
    return split;
  }

  const std::int64_t slots = std::int64_t{grid.cores} * schedule.resident_blocks;
  const std::int64_t jobs = whole_jobs(problem, schedule, seq_q, grid);
  const bool idle = 2 * jobs <= slots;
  const int least_keys = coarse ? keys_for_a_thread_or_tall_tile : (idle ? keys_on_an_idle_chip : keys_on_a_busy_chip);
  if (seq_q > few_queries && (!idle || problem.ragged())) return {};
  KeySplit split = at_most(parts_to_fill(jobs, slots, grid.most_keys / least_keys), least_keys);
  if (seq_q <= few_queries && (problem.kv_lengths || problem.ragged())) {
    // Only the device knows the lengths, and one sequence may have nearly all the keys.
    const std::int64_t alone = slots / divide_up(jobs, std::max<std::int64_t>(grid.sequences, 1));
    const std::int64_t longest =
        std::min({alone, divide_up(grid.most_keys, long_run_keys(problem)), std::int64_t{most_chosen_parts}});
    split.parts = std::max(split.parts, static_cast<int>(longest));
  }
  return split;
}

bool should_split(const AttentionProblem& problem, const AttentionSchedule& schedule, const target::Target& target,
                  std::int64_t seq_q, const Grid& grid) {
  if (grid.splits > 0) return grid.splits > 1;
  if (grid.batch_invariant) return splits_invariantly(problem, seq_q);
  return split_for(problem, schedule, target, seq_q, grid).parts > 1;
}

bool should_list_parts(const AttentionProblem& problem, const AttentionSchedule& schedule, const target::Target& target,
                       std::int64_t seq_q, const Grid& grid) {
  if (!problem.kv_lengths) return false;
  if (problem.ragged()) return true;  // Its spare tiles would have a ticket for each part too.
  const int parts = split_for(problem, schedule, target, seq_q, grid).parts;
  return whole_jobs(problem, schedule, seq_q, grid) * parts > std::int64_t{grid.cores} * schedule.resident_blocks;
}

// With few rows the merge is one wait for memory, which small pieces shorten. With many, its instructions count.
void size_merge(AttentionSchedule& schedule, const AttentionProblem& problem, const target::Target& target,
                std::int64_t seq_q, const Grid& grid) {
  constexpr int narrow = 16;
  const std::int64_t pieces = grid.heads * seq_q * divide_up(problem.dim_v, narrow);
  if (!target.is_gpu() || pieces > std::int64_t{8} * grid.cores) return;
  schedule.merge_columns = narrow;
  if (!grid.batch_invariant) schedule.merge_rows = 1;  // It sums in another order.
}

}  // namespace warpkiln::kernels
