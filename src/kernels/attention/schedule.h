#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/attention/problem.h"
#include "support/integers.h"
#include "target/target.h"

namespace warpkiln::kernels {

/// The columns of a tile that holds `dim`: whole steps of the matrix instructions. Loads fill the rest with zeros.
constexpr int tile_width(int dim) { return (dim + 15) / 16 * 16; }

/// The same, where a head wider than 64 is padded to a multiple of `step`.
constexpr int padded_width(int dim, int step) { return tile_width(dim > 64 ? round_up(dim, step) : dim); }

/// In 16-bit elements. TMA is slow on each piece of a row that starts in the middle of a 32-byte sector of memory.
constexpr int half_sector = 8;

/// How the work is tiled and overlapped. Any schedule gives the same result, to within rounding.
struct AttentionSchedule {
  int queries = 128;  ///< The rows of a tile.
  int keys = 128;     ///< In a block.
  int warps = 8;
  int producer_warps = 0;
  int resident_blocks = 1;
  int q_depth = 1;  ///< Slots in each ring. With 0 the queries are loaded straight into registers.
  int k_depth = 2;
  int v_depth = 2;      ///< With 0, values that are a view of the keys come from the keys' own tile.
  int sum_columns = 8;  ///< Partial sums kept for each row, so that lanes meet only at the end of a tile.
  bool q_in_registers = false;
  bool skew = false;        ///< Each block's P V goes out with the next block's Q K.
  bool join_tiles = false;  ///< The skew carries on from one tile into the next.
  bool ping_pong = false;
  bool staged_output = false;
  bool fast_loop = true;    ///< Try each tile with the fast softmax first.
  bool fuse_scale = false;  ///< The careful softmax scales and subtracts in one step where it can. For 16-bit weights.
  bool draw_ahead = false;  ///< A warp of its own draws and locates the next tile while this one is loaded.

  int value_columns = 0;  ///< Of the output that one tile covers, with the scores worked out anew for each. 0 is all.
  int column_step = 16;   ///< Tiles of heads wider than 64 are padded to a multiple of this.
  int bias_depth = 0;     ///< With 0 a bias is loaded straight into registers.
  /// The tiles of odd KV heads start `half_sector` columns early, in what would otherwise be padding at their end.
  bool shift_odd_heads = false;

  // As in `lang::Overlap`.
  bool copy_together = false;
  bool share_slots = false;
  int read_ahead = 0;
  bool read_slices = false;
  bool preread = false;

  bool fp8_dots = false;     ///< fp8 inputs are multiplied as they are, by weights in e4m3. Otherwise as f16.
  int settle_keys = 0;       ///< After about this many keys the second dot's sums move to a true f32 sum. 0 is never.
  bool shelve_sums = false;  ///< That sum lies in shared memory, to leave its registers to more rows.

  int packed_heads = 1;     ///< That share a tile: each query has a row for each. It divides a KV head's query heads.
  bool split_keys = false;  ///< Several jobs may share a tile's keys, and a second kernel then merges their parts.
  bool list_parts = false;  ///< Only the parts that `kv_lengths` call for get tickets, and not all that have room.
  /// The dots give K Q^T and V^T P^T, so that keys and values fill the matrix unit's rows where queries could not.
  bool transposed_dots = false;
  bool early_start = false;  ///< The kernels are launched while the one before them is still running.
  int prefetch_keys = 0;     ///< Of each block's first job, fetched into L2 meanwhile, if the `Agenda` can guess it.
  /// The piece of a tile that one block of the second kernel merges. With one row, it takes many parts at once.
  int merge_rows = 8;
  int merge_columns = 64;

  /// How many of a head's queries a tile holds. Any rows left over are idle.
  [[nodiscard]] int tile_queries() const { return queries / packed_heads; }

  bool operator==(const AttentionSchedule&) const = default;
};

/// The columns of a tile of queries or keys.
int key_columns(const AttentionProblem& problem, const AttentionSchedule& schedule);
/// The columns of the output that one tile covers, and how many tiles it takes to cover them all.
int value_columns(const AttentionProblem& problem, const AttentionSchedule& schedule);
int value_splits(const AttentionProblem& problem, const AttentionSchedule& schedule);
/// Those of them that a staged output takes through shared memory at once.
int staged_columns(const AttentionProblem& problem, const AttentionSchedule& schedule);
/// Whether the problem and the rest of the schedule allow `shift_odd_heads`.
bool can_shift_heads(const AttentionProblem& problem, const AttentionSchedule& schedule);
bool has_part_list(const AttentionProblem& problem, const AttentionSchedule& schedule);

struct ScheduleChoice {
  AttentionSchedule schedule;
  std::string_view reason;
};

/// How much work there is for how many multiprocessors. By default, plenty.
struct Grid {
  std::int64_t heads = 1 << 20;  ///< Of the whole batch.
  int cores = 1;
  std::int64_t sequences = 1;
  std::int64_t group = 1;      ///< The query heads of one KV head.
  std::int64_t most_keys = 0;  ///< That any sequence could have.
  int splits = 0;              ///< As the caller asks, or 0.
  bool batch_invariant = false;
  /// Which rows of 16-bit keys start in the middle of a sector, if the first does not.
  enum class MidSector : std::uint8_t { none, odd_heads, odd_rows } mid_sector = MidSector::none;
};

/// Quick, and free of allocation: every call asks. Throws `ArgumentError` if the target cannot run the problem.
ScheduleChoice choose_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                               std::int64_t seq_k, Grid grid = {});

/// The schedules that are worth trying in a search, from `chosen` on. Some may not fit the target, which compiling them
/// will say.
std::vector<AttentionSchedule> schedule_candidates(const AttentionProblem& problem, const target::Target& target,
                                                   const AttentionSchedule& chosen);

/// Every field, as "queries=128 keys=128 ...".
std::string describe(const AttentionSchedule& schedule);
/// `schedule` with the fields that `text` names, in `describe`'s form, replaced. A bad field is an `ArgumentError`.
AttentionSchedule amend(AttentionSchedule schedule, std::string_view text);

}  // namespace warpkiln::kernels
