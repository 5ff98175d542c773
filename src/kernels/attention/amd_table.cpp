// Fitted to the registers and shared memory that clang reports. None of it has been timed.
#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/attention/tables.h"
#include "numeric/dtype.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

/// What a schedule takes of an AMD chip.
class AmdBudget {
 public:
  AmdBudget(const AttentionProblem& problem, const target::Target& target) : problem_(problem), target_(target) {}

  [[nodiscard]] bool fits(const AttentionSchedule& schedule) const {
    const int most = std::min(target_.registers / threads(schedule), most_in_thread());
    return registers(schedule) <= most && fits_shared_memory(schedule);
  }

  [[nodiscard]] bool fits_shared_memory(const AttentionSchedule& schedule) const {
    return shared_bytes(schedule) <= target_.shared_bytes;
  }

  [[nodiscard]] int resident_blocks(const AttentionSchedule& schedule) const {
    // RDNA's multiprocessor has twice the shared memory that a block may use.
    const int shared = target_.shared_bytes * (target_.lanes == 32 && !has_mover() ? 2 : 1);
    return std::clamp(
        std::min(target_.registers / (threads(schedule) * registers(schedule)), shared / shared_bytes(schedule)), 1, 8);
  }

 private:
  [[nodiscard]] bool has_mover() const { return target_.copy_engine == target::CopyEngine::mover; }
  /// Of gfx942's 512, only half can be used by anything but the matrix unit, so some go to copies.
  [[nodiscard]] int most_in_thread() const { return has_mover() ? 972 : (target_.lanes == 64 ? 448 : 256); }
  [[nodiscard]] bool single() const { return problem_.dtype == DType::f32; }
  [[nodiscard]] int element_bytes() const { return numeric::bytes(problem_.dtype); }
  [[nodiscard]] bool widens() const { return numeric::bytes(problem_.kv_dtype()) == 1; }
  [[nodiscard]] int threads(const AttentionSchedule& schedule) const { return schedule.warps * target_.lanes; }

  /// A tile that waits in registers is shared among as many threads as divide its pieces. Each piece has an address.
  [[nodiscard]] int carried_words(const AttentionSchedule& schedule, int elements) const {
    const int pieces = elements * element_bytes() / 16;
    return has_mover() ? 0 : 5 * pieces / std::gcd(pieces, threads(schedule));
  }

  /// Of one thread: an estimate. It is on the high side where registers are scarce, and close for the mover.
  [[nodiscard]] int registers(const AttentionSchedule& schedule) const {
    const int dim = tile_width(problem_.dim);
    const int columns = schedule.value_columns;
    const int rows = std::max(schedule.queries / schedule.warps, 16);
    const int copies = target_.wave.replicated ? 2 : 1;
    const int extras =
        (problem_.changes_scores() ? 1 : 0) + (problem_.dropout ? 1 : 0) + (problem_.needs_block_map() ? 1 : 0);
    const bool holds_queries = schedule.q_depth == 0 || element_bytes() == 1;  // fp8 is widened in registers.
    const int queries = schedule.q_in_registers ? copies * dim / 2 : (holds_queries ? dim / 2 : 0);
    const int tiles = rows * ((single() ? 2 : 1) * columns + queries + (2 + extras) * schedule.keys) / target_.lanes;
    const int carried = carried_words(schedule, schedule.keys * dim) + carried_words(schedule, schedule.keys * columns);
    const int fragment = single() ? 0 : copies * 8 * target_.wave.depth / target_.lanes;
    const int slices = (schedule.read_slices ? 2 : 0) + (schedule.preread ? 1 : 0);
    const int fragments = std::max(schedule.read_ahead + 1, slices * std::max(columns, schedule.keys) / 16);
    const int a_fragments = schedule.q_in_registers ? 0 : 2;
    const int widened = widens() ? schedule.keys * std::max(dim, columns) / 2 / target_.lanes /
                                       std::gcd(schedule.keys / 16, schedule.warps)
                                 : 0;
    const int in_loop = tiles + carried + widened + (fragments + a_fragments) * fragment;
    const int at_start = carried + schedule.q_depth * carried_words(schedule, schedule.queries * dim);
    return std::max(in_loop, at_start) + (has_mover() ? 4 : 56) +
           (problem_.aligned && !problem_.finds_values() ? 0 : 32);
  }

  [[nodiscard]] int slot_bytes(int rows, int columns) const {
    const int row = columns * element_bytes();
    if (!has_mover()) return round_up(rows * row, 1024);
    const int widened = static_cast<int>(std::bit_ceil(static_cast<unsigned>(row)));
    return round_up(rows * (widened <= 1024 ? widened + 32 : row + row / std::gcd(row, 1024) * 16), 1024);
  }

  [[nodiscard]] int shared_bytes(const AttentionSchedule& schedule) const {
    constexpr int lists = 1280;
    const int dim = tile_width(problem_.dim);
    const int q = schedule.q_depth * slot_bytes(schedule.queries, dim);
    const int v = problem_.v_column_major ? slot_bytes(schedule.value_columns, schedule.keys)
                                          : slot_bytes(schedule.keys, schedule.value_columns);
    const int widened = widens() ? 2 * schedule.keys * (dim + schedule.value_columns) : 0;
    return widened + (schedule.share_slots ? std::max(q - v, 0) : q) +
           schedule.k_depth * slot_bytes(schedule.keys, dim) + schedule.v_depth * v +
           (single() ? 4 * schedule.queries * schedule.keys : 0) + lists;
  }

  const AttentionProblem& problem_;
  const target::Target& target_;
};

/// The columns of each of `parts` tiles that share a row of the output.
int columns_in_part(const AttentionProblem& problem, int parts) { return tile_width(divide_up(problem.dim_v, parts)); }

ScheduleChoice amd_single_precision_schedule(const AttentionProblem& problem, const AmdBudget& budget) {
  constexpr std::string_view reason = "f32 goes through plain multiply-adds, in the largest tiles that fit";
  AttentionSchedule schedule{.warps = 4, .k_depth = 1, .v_depth = 1, .fast_loop = false};
  schedule.value_columns = columns_in_part(problem, divide_up(problem.dim_v, 128));
  for (const auto& [queries, keys] : {std::pair{64, 32}, {64, 16}, {32, 16}, {16, 16}, {16, 8}, {8, 8}}) {
    schedule.queries = queries;
    schedule.keys = keys;
    if (budget.fits(schedule)) break;
  }
  return {schedule, reason};
}

/// Each way of reading early is taken if as many blocks stay resident with it.
void read_early(const AmdBudget& budget, AttentionSchedule& schedule) {
  const auto try_with = [&](auto AttentionSchedule::*field, auto value) {
    AttentionSchedule trial = schedule;
    trial.*field = value;
    if (budget.fits(trial) && budget.resident_blocks(trial) == budget.resident_blocks(schedule)) schedule = trial;
  };
  try_with(&AttentionSchedule::read_ahead, 3);
  if (!schedule.copy_together) return;
  try_with(&AttentionSchedule::read_slices, true);
  try_with(&AttentionSchedule::preread, true);
}

ScheduleChoice mover_schedule(const AttentionProblem& problem, const AmdBudget& budget, bool tall) {
  AttentionSchedule schedule{.warps = 4,
                             .sum_columns = 16,
                             .q_in_registers = true,
                             .value_columns = columns_in_part(problem, 1),
                             .copy_together = true,
                             .share_slots = true,
                             .read_ahead = 1};
  for (const auto& [queries, keys] : {std::pair{128, 64}, {64, 64}, {64, 32}}) {
    schedule.queries = queries;
    schedule.keys = keys;
    if ((tall || queries == 64) && budget.fits(schedule)) break;
  }
  if (schedule.queries == 128) return {schedule, "32 rows a wave halve the reads of shared memory"};
  return {schedule,
          tall ? "a wide head leaves registers for 16 rows a wave" : "128 rows a tile would leave the chip idle"};
}

/// Splitting the output's columns repeats the first dot, so it is the last resort.
ScheduleChoice carried_schedule(const AttentionProblem& problem, const AmdBudget& budget, bool tall) {
  AttentionSchedule schedule{.k_depth = 1, .v_depth = 1, .sum_columns = 1, .read_ahead = 1};
  for (int parts = 1; parts <= 16; ++parts) {
    schedule.value_columns = columns_in_part(problem, parts);
    for (const int keys : {64, 32, 16}) {
      for (const auto& [queries, warps] : {std::pair{128, 4}, {128, 8}, {64, 4}, {32, 4}}) {
        if (queries == 128 ? !tall : queries == 32 && keys > 16) continue;
        schedule.queries = queries;
        schedule.keys = keys;
        schedule.warps = warps;
        schedule.q_depth = 0;
        schedule.q_in_registers = true;
        if (budget.fits(schedule)) return {schedule, "the largest tiles that leave registers for the queries"};
        schedule.q_depth = 1;
        schedule.q_in_registers = false;
        if (budget.fits(schedule))
          return {schedule, "the queries stay in shared memory, to leave registers for the rest"};
      }
    }
  }
  if (budget.fits_shared_memory(schedule)) return {schedule, "the smallest tiles"};
  schedule.queries = 16;
  schedule.warps = 2;
  schedule.value_columns = columns_in_part(problem, divide_up(problem.dim_v, 128));
  return {schedule, "the widened keys leave shared memory for 16 queries, though registers spill"};
}

}  // namespace

ScheduleChoice amd_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                            Grid grid) {
  const AmdBudget budget(problem, target);
  // Tall tiles must have the rows, and still give each multiprocessor two.
  const bool tall = seq_q > 64 && grid.heads >= divide_up(std::int64_t{2} * grid.cores, divide_up(seq_q, 128));
  const bool mover = target.copy_engine == target::CopyEngine::mover;
  ScheduleChoice choice = problem.dtype == DType::f32 ? amd_single_precision_schedule(problem, budget)
                          : mover                     ? mover_schedule(problem, budget, tall)
                                                      : carried_schedule(problem, budget, tall);
  AttentionSchedule& schedule = choice.schedule;
  // A second block works while the first waits at a barrier, which is worth more than the larger step.
  AttentionSchedule halved = schedule;
  halved.keys = 32;
  if (!mover && schedule.keys == 64 && budget.resident_blocks(schedule) == 1 && budget.resident_blocks(halved) > 1)
    schedule = halved;
  if (problem.dtype != DType::f32) read_early(budget, schedule);
  schedule.resident_blocks = budget.resident_blocks(schedule);
  if (problem.may_hide_by_score()) schedule.fast_loop = false;
  return choice;
}

}  // namespace warpkiln::kernels
