// Few queries make few tiles, each with many keys to read. Heads are then packed, so that keys are read once, and keys
// are split, so that every multiprocessor reads some.
#pragma once

#include "kernels/attention/schedule.h"

namespace warpkiln::kernels {

/// The most parts that a caller may ask for.
inline constexpr int most_splits = 128;

/// How many heads a tile should hold, if it has room for them.
int heads_to_pack(std::int64_t seq_q, const Grid& grid, int rows);

/// A job with more keys than this could keep its multiprocessor busy long after the others have finished.
int long_run_keys(const AttentionProblem& problem);

/// A tile's blocks of keys go in equal runs to at most `parts` jobs. The kernel works out the runs from the sequence's
/// own lengths: it takes `usual_parts`, or more if those would be long, or fewer if they would be short.
struct KeySplit {
  int parts = 1;
  int usual_parts = 1;
  int least_blocks = 1;      ///< In a run.
  std::int64_t queries = 0;  ///< The most in a tile that is split. In a ragged batch, longer sequences are not.
};

KeySplit split_for(const AttentionProblem& problem, const AttentionSchedule& schedule, const target::Target& target,
                   std::int64_t seq_q, const Grid& grid);

/// Whether to build the kernel that can split. Under `batch_invariant` the sequence's own shape alone decides.
bool should_split(const AttentionProblem& problem, const AttentionSchedule& schedule, const target::Target& target,
                  std::int64_t seq_q, const Grid& grid);

/// Whether a `PartList` pays. It takes two microseconds to build, and saves nothing if every part can start at once.
bool should_list_parts(const AttentionProblem& problem, const AttentionSchedule& schedule, const target::Target& target,
                       std::int64_t seq_q, const Grid& grid);

/// Sets the pieces in which the parts of split keys are merged.
void size_merge(AttentionSchedule& schedule, const AttentionProblem& problem, const target::Target& target,
                std::int64_t seq_q, const Grid& grid);

}  // namespace warpkiln::kernels
