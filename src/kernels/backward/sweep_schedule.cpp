// Fitted to the registers and shared memory that ptxas and clang report. Only Hopper's have been timed.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "kernels/attention/tables.h"
#include "kernels/backward/sweep.h"
#include "kernels/schedule_text.h"
#include "numeric/dtype.h"
#include "support/integers.h"
#include "target/vulkan.h"

namespace warpkiln::kernels {
namespace {

using SweepField = ScheduleField<SweepSchedule>;

constexpr std::array sweep_fields{
    SweepField{"rows", &SweepSchedule::rows, 8, 1024},
    SweepField{"step", &SweepSchedule::step, 8, 1024},
    SweepField{"warps", &SweepSchedule::warps, 1, 32},
    SweepField{"producer_warps", &SweepSchedule::producer_warps, 0, 4},
    SweepField{"resident_blocks", &SweepSchedule::resident_blocks, 1, 16},
    SweepField{"depth", &SweepSchedule::depth, 1, 16},
    SweepField{"slice", &SweepSchedule::slice, 0, 512},
    SweepField{"columns", &SweepSchedule::columns, 0, 576},
    SweepField{"read_ahead", &SweepSchedule::read_ahead, 0, 8},
    SweepField{"in_registers", &SweepSchedule::in_registers},
    SweepField{"ping_pong", &SweepSchedule::ping_pong},
    SweepField{"staged_output", &SweepSchedule::staged_output},
};

/// Where the search for a schedule starts, and what bounds it.
struct SweepFamily {
  SweepSchedule largest;
  int most_columns;  ///< Of all that a strip sums.
  int registers;     ///< That a thread can give to tiles. The rest go to addresses and loops.
};

SweepFamily family_of(const AttentionProblem& problem, const target::Target& target) {
  if (problem.dtype == DType::f32) return {{.step = 32}, 128, 128};
  if (target.matrix_unit == target::MatrixUnit::warpgroup) {
    return {{.rows = 128, .step = 128, .warps = 8, .producer_warps = 4, .depth = 2, .ping_pong = true}, 256, 208};
  }
  if (target.matrix_unit == target::MatrixUnit::warp) return {{.depth = 2}, 256, 208};
  if (target.copy_engine == target::CopyEngine::mover) return {{.depth = 2, .read_ahead = 1}, 512, 448};
  return target.lanes == 64 ? SweepFamily{{.read_ahead = 1}, 256, 192} : SweepFamily{{.read_ahead = 1}, 128, 144};
}

int tile_registers(const Sweep& sweep, const target::Target& target) {
  const AttentionProblem& problem = sweep.problem;
  const SweepSchedule& schedule = sweep.schedule;
  const bool busy = problem.changes_scores() || problem.dropout || problem.needs_block_map() || !problem.aligned;
  const int terms = sweep.has_term_rings() ? 1 : (sweep.transposed() ? 2 : 0);
  // In halves of a block of scores: the two products, the row terms, a sum for dBias, and the work beside them.
  const int halves = 4 + terms + (sweep.gives == Gradient::bias ? 2 : 0) + (busy ? 3 : 0);
  const int held = schedule.in_registers ? (schedule.width(problem.dim) + schedule.width(problem.dim_v)) / 2 : 0;
  const int columns = sweep.key_columns() + sweep.value_columns() + held + halves * schedule.step / 2;
  return columns * std::max(schedule.rows / schedule.warps, 16) / target.lanes;
}

int sweep_shared_bytes(const Sweep& sweep, const target::Target& target) {
  const AttentionProblem& problem = sweep.problem;
  const SweepSchedule& schedule = sweep.schedule;
  const auto slots = [&](int count, int rows, int columns) {
    int row = columns * numeric::bytes(problem.dtype);
    // The mover pads a row, after making it a power of 2.
    if (target.copy_engine == target::CopyEngine::mover)
      row = static_cast<int>(std::bit_ceil(static_cast<unsigned>(row))) + 32;
    return count * round_up(rows * row, 1024);
  };
  const auto pairing = [&](int dim, bool multiplies, int columns) {
    const bool sliced = schedule.slice > 0;
    const int width = sliced ? schedule.slice : schedule.width(dim);
    const int factors =
        slots(sliced ? schedule.depth : 1, schedule.rows, width) + slots(schedule.depth, schedule.step, width);
    const bool loads_again = columns > 0 && (!multiplies || sliced || columns != width);
    return (multiplies ? factors : 0) + (loads_again ? slots(schedule.depth, schedule.step, columns) : 0);
  };
  constexpr int barriers_and_lists = 2048;
  const int term_slots = sweep.has_term_rings() ? 2 * schedule.depth * round_up(4 * schedule.step, 128) : 0;
  const int scores = 4 * schedule.rows * schedule.step;
  const int staged = sweep.key_columns() + (sweep.value_columns() == sweep.key_columns() ? 0 : sweep.value_columns());
  return pairing(problem.dim, true, sweep.key_columns()) +
         pairing(problem.dim_v, sweep.gives != Gradient::v, sweep.value_columns()) +
         (schedule.staged_output ? 2 * schedule.rows * staged : 0) + (problem.dtype == DType::f32 ? scores : 0) +
         (sweep.key_columns() + sweep.value_columns() == 0 ? 2 * scores : 0) + term_slots + barriers_and_lists;
}

/// Equal parts, so that the last is not mostly padding.
int columns_within(const Sweep& sweep, int most) {
  const int dim = std::max(sweep.key_columns(), sweep.value_columns());
  return dim <= most ? 0 : tile_width(divide_up(dim, divide_up(dim, most)));
}

SweepSchedule gpu_sweep_schedule(Sweep sweep, const target::Target& target) {
  const SweepFamily family = family_of(sweep.problem, target);
  SweepSchedule& schedule = sweep.schedule;
  schedule = family.largest;
  schedule.columns = columns_within(sweep, family.most_columns);
  const auto fits = [&] {
    return tile_registers(sweep, target) <= family.registers &&
           sweep_shared_bytes(sweep, target) <= target.shared_bytes;
  };
  const auto find_step = [&] {
    for (schedule.step = family.largest.step; schedule.step > 16 && !fits();) schedule.step /= 2;
  };
  find_step();
  if (sweep_shared_bytes(sweep, target) > target.shared_bytes) {
    schedule.slice = sweep.problem.dtype == DType::f32 ? 32 : 64;
    find_step();
  }
  const auto try_with = [&](auto SweepSchedule::*field, auto value) {
    const auto old = std::exchange(schedule.*field, value);
    if (!fits()) schedule.*field = old;
  };
  if (schedule.producer_warps > 0) {
    // A warpgroup reads its 64 rows of the first factor anew in each step, and a short step is bound by that.
    if (schedule.step == 32) try_with(&SweepSchedule::step, 48);
    // This gains more than the three choices below, which it may crowd out. The sweep for dQ is no faster for it.
    if (schedule.step == 64 && sweep.transposed()) try_with(&SweepSchedule::step, 80);
    if (schedule.slice == 0) try_with(&SweepSchedule::in_registers, true);
    try_with(&SweepSchedule::depth, 3);
    try_with(&SweepSchedule::staged_output, true);
  } else if (2 * sweep_shared_bytes(sweep, target) <= target.shared_bytes) {
    schedule.resident_blocks = 2;
  }
  return schedule;
}

/// A share of dQ must have a row for each key of the strip: its queries if the head is narrow, or else its columns.
SweepSchedule one_sweep_schedule(const AttentionProblem& problem, const target::Target& target) {
  SweepSchedule schedule = family_of(problem, target).largest;
  if (schedule.width(problem.dim) == schedule.rows) schedule.step = 64;
  return schedule;
}

/// The forward's, for as many columns and with work beside its softmax.
SweepSchedule vulkan_sweep_schedule(const Sweep& sweep, const target::Target& target) {
  AttentionProblem like = sweep.problem;
  like.dim_v = std::max({sweep.key_columns(), sweep.value_columns(), 1});
  like.softcap = true;
  const AttentionSchedule forward = vulkan_schedule(like, target, 1).schedule;
  return {.rows = forward.queries,
          .step = forward.keys % 64 == 0 ? forward.keys / 2 : forward.keys,
          .warps = forward.warps,
          .resident_blocks = forward.resident_blocks,
          .columns = forward.value_columns};
}

}  // namespace

int warps_beside_sweeps(const target::Target& target) {
  if (target.vulkan != nullptr) return std::min(target.vulkan->most_warps, 4);
  return target.is_gpu() ? 4 : 1;
}

bool has_room_for_both(const AttentionProblem& problem, const target::Target& target) {
  if (target.vulkan != nullptr) return tile_width(problem.dim) + tile_width(problem.dim_v) <= 128;
  if (!target.is_gpu()) return true;
  const SweepFamily family = family_of(problem, target);
  return family.largest.width(problem.dim) + family.largest.width(problem.dim_v) <= family.most_columns;
}

bool can_sweep_once(const AttentionProblem& problem, const target::Target& target) {
  if (target.copy_engine != target::CopyEngine::tensor || problem.dtype == DType::f32 || !problem.aligned) return false;
  // Keys of other sequences, or left of every window, may be NaN, and a share of dQ multiplies all of a strip's.
  if (problem.ragged() || problem.left_window || problem.needs_block_map()) return false;
  const SweepSchedule schedule = family_of(problem, target).largest;
  const int width = schedule.width(problem.dim);
  return width == schedule.rows ? problem.dim_v <= width : std::max(problem.dim, problem.dim_v) <= 64;
}

// Clearing and reading the sums takes a time for each query, and the dots that are saved one for each score. With work
// beside the softmax, a step that gives whole shares has too few registers.
bool one_sweep_pays(const AttentionProblem& problem, std::int64_t seq_q, std::int64_t seq_k) {
  return !problem.changes_scores() && !problem.dropout && std::min(seq_q, seq_k) >= 2048;
}

SweepChoice choose_schedule(Sweep sweep, const target::Target& target) {
  sweep.schedule = {};
  if (sweep.shares_d_q()) return {one_sweep_schedule(sweep.problem, target), "both warpgroups have half of each share"};
  if (target.vulkan != nullptr) return {vulkan_sweep_schedule(sweep, target), "the forward's tiles fit this device"};
  if (!target.is_gpu()) return {{.warps = 1}, "square tiles stay in the cache"};
  const SweepSchedule schedule = gpu_sweep_schedule(sweep, target);
  return {schedule, schedule.slice > 0 ? "whole heads do not fit in shared memory"
                                       : "the longest step that registers and shared memory have room for"};
}

std::string describe(const SweepSchedule& schedule) { return describe_fields(sweep_fields, schedule); }

SweepSchedule amend(SweepSchedule schedule, std::string_view text) {
  return amend_fields(sweep_fields, schedule, text);
}

}  // namespace warpkiln::kernels
