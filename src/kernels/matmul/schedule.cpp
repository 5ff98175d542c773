// From a matmul to its schedule. Hopper's were tuned on an H100 and an H200, and the CPU's on a Xeon.
#include <algorithm>
#include <array>
#include <bit>

#include "kernels/matmul/matmul.h"
#include "kernels/schedule_text.h"
#include "numeric/dtype.h"
#include "support/integers.h"
#include "target/vulkan.h"

namespace warpkiln::kernels {
namespace {

using MatmulField = ScheduleField<MatmulSchedule>;

constexpr std::array matmul_fields{
    MatmulField{"tokens", &MatmulSchedule::tokens, 1, 1024},
    MatmulField{"outputs", &MatmulSchedule::outputs, 1, 1024},
    MatmulField{"contraction", &MatmulSchedule::contraction, 32, 1024},
    MatmulField{"steps", &MatmulSchedule::steps, 1, 8},
    MatmulField{"pieces", &MatmulSchedule::pieces, 1, 4},
    MatmulField{"splits", &MatmulSchedule::splits, 1, 64},
    MatmulField{"warps", &MatmulSchedule::warps, 1, 32},
    MatmulField{"producer_warps", &MatmulSchedule::producer_warps, 0, 4},
    MatmulField{"resident_blocks", &MatmulSchedule::resident_blocks, 1, 16},
    MatmulField{"depth", &MatmulSchedule::depth, 1, 16},
    MatmulField{"scale_depth", &MatmulSchedule::scale_depth, 0, 16},
    MatmulField{"head_start", &MatmulSchedule::head_start, 0, 16384},
    MatmulField{"stream_weights", &MatmulSchedule::stream_weights},
    MatmulField{"fold", &MatmulSchedule::fold},
    MatmulField{"overlap", &MatmulSchedule::overlap},
    MatmulField{"ping_pong", &MatmulSchedule::ping_pong},
    MatmulField{"survey", &MatmulSchedule::survey},
    MatmulField{"widen_first", &MatmulSchedule::widen_first},
    MatmulField{"staged_output", &MatmulSchedule::staged_output},
    MatmulField{"release_in_pauses", &MatmulSchedule::release_in_pauses},
    MatmulField{"halve_last_wave", &MatmulSchedule::halve_last_wave},
};

/// What a schedule is chosen by.
struct MatmulCase {
  const MatmulProblem& problem;
  const target::Target& target;
  MatmulLengths lengths;
  int cores = 1;

  /// The tokens that a tile should have room for: all, or twice an expert's share, up to a power of two.
  [[nodiscard]] int tokens(int least, int most) const {
    const std::int64_t wanted =
        std::min(lengths.m, 2 * divide_up(lengths.m, std::max<std::int64_t>(lengths.experts, 1)));
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(wanted, least, most))));
  }

  [[nodiscard]] std::int64_t tiles(int tokens, int outputs) const {
    const std::int64_t bands = std::max(divide_up(lengths.m, tokens), std::min(lengths.m, lengths.experts));
    return bands * divide_up(lengths.n, outputs);
  }

  [[nodiscard]] bool fills_the_chip(int tokens, int outputs) const {
    return tiles(tokens, outputs) >= divide_up(3 * cores, 4);
  }

  /// Splits the contraction until `blocks` have work, but leaves each at least two trips.
  void split_for(MatmulSchedule& schedule, int blocks) const {
    if (problem.group_offsets) return;
    const std::int64_t trips = divide_up(lengths.k, schedule.trip());
    const std::int64_t wanted =
        std::min({blocks / tiles(schedule.tokens, schedule.outputs), trips / 2, std::int64_t{16}});
    if (wanted > 1) schedule.splits = static_cast<int>(divide_up(trips, divide_up(trips, wanted)));
  }
};

/// The deepest rings that leave room for `resident_blocks`, up to `most`.
int deepest_rings(const MatmulProblem& problem, const target::Target& target, const MatmulSchedule& schedule,
                  int most) {
  constexpr int slot_bytes = 1024;
  constexpr int barriers_and_lists = 4096;
  const int x_bytes = schedule.widen_first ? 2 : numeric::bytes(problem.x_dtype);
  // A loop that converts x writes it to shared memory again: once from fp8, and as two terms from f16.
  const int converts = problem.x_dtype == DType::bf16 || schedule.widen_first ? 0 : 2 * x_bytes;
  const int converted_columns = schedule.fold ? schedule.second_contraction() : schedule.trip();
  const int fixed = barriers_and_lists + converts * schedule.tokens * converted_columns +
                    schedule.scale_depth * round_up(schedule.outputs * schedule.trip() / ir::scale_block, slot_bytes);
  const int step = round_up(schedule.outputs * schedule.contraction / 2, slot_bytes) +
                   round_up(schedule.tokens * schedule.contraction * x_bytes, slot_bytes);
  return std::clamp((target.shared_bytes / schedule.resident_blocks - fixed) / step, 1, most);
}

/// What the loops after a survey have in common. Four steps in the rings leave just the room to stage the output.
MatmulSchedule surveyed_schedule(const MatmulProblem& problem) {
  return {.tokens = 256,
          .outputs = 128,
          .contraction = 64,
          .warps = 8,
          .producer_warps = 4,
          .depth = 4,
          .scale_depth = 4,
          .survey = true,
          .staged_output = !problem.group_offsets,
          .release_in_pauses = true};
}

MatmulChoice hopper_many_tokens(const MatmulCase& at) {
  if (at.problem.x_dtype == DType::bf16) {
    return {widened_schedule(at.problem, at.target), "many tokens share each unpacked weight"};
  }
  MatmulSchedule schedule = surveyed_schedule(at.problem);
  schedule.fold = true;
  if (!at.problem.is_fp8()) {
    schedule.ping_pong = true;
    return {schedule, "many tokens share each unpacked weight"};
  }
  schedule.contraction = 128;
  schedule.pieces = 2;
  schedule.halve_last_wave = !at.problem.group_offsets;
  return {schedule, "many tokens share each unpacked weight, and half of them at a time have short sums"};
}

/// For 16 or 32 tokens.
void shape_fewest_tokens(const MatmulCase& at, MatmulSchedule& schedule) {
  const MatmulProblem& problem = at.problem;
  schedule.resident_blocks = 2;
  if (schedule.tokens == 32 && !problem.is_fp8()) {
    schedule.steps = 4;
    return;
  }
  // The longest step that the registers hold, since each has its own waits and fence. In fp8 it also reads 256 bytes
  // of a row at a time, which memory delivers sooner than twice 128.
  schedule.contraction = 512 / numeric::bytes(problem.x_dtype);
  schedule.overlap = false;
  // Two steps share the work on a trip's scales, unless they would lengthen a row by a third.
  const bool pads = 3 * round_up(at.lengths.k, 1024) >= 4 * round_up(at.lengths.k, 512);
  schedule.steps = problem.is_fp8() && pads ? 1 : 2;
  // This hides the wait for scales that threads load themselves.
  schedule.release_in_pauses = problem.is_fp8() && problem.scale_alignment < 16;
}

/// For 64 or 128.
void shape_some_tokens(const MatmulCase& at, MatmulSchedule& schedule) {
  // The narrowest dot that keeps the matrix unit busy. Two of them fit in the registers beside the total.
  constexpr int piece_tokens = 64;
  if (at.fills_the_chip(schedule.tokens, 128)) {
    schedule.outputs = 128;
    schedule.warps = 8;
  }
  if (at.problem.is_fp8()) {
    // Two warpgroups fill each other's waits. One by itself must unpack under its own dots, where those are long
    // and no registers go to scales that are loaded ahead.
    schedule.overlap = schedule.warps == 4 && schedule.tokens == 128 && at.problem.scale_alignment == 16;
    schedule.contraction = schedule.tokens == 64 ? 256 : 128;
    schedule.steps = 512 / schedule.contraction;
    schedule.release_in_pauses = schedule.tokens == 128;
    return;
  }
  schedule.contraction = 64;
  // With four steps of 128 tokens the assembler puts off the promotions, and runs out of registers.
  schedule.steps = schedule.tokens == 128 ? 2 : 4;
  if (schedule.fold) schedule.pieces = schedule.tokens / piece_tokens;
}

/// 64 KiB of weights under way for each multiprocessor keep memory busy. With few tokens, twice that is slower.
int steps_in_flight(const MatmulCase& at, const MatmulSchedule& schedule) {
  if (schedule.tokens > 16) return 8;
  const bool two_blocks_work = 2 * at.tiles(schedule.tokens, schedule.outputs) > std::int64_t{3} * at.cores;
  const int bytes = (two_blocks_work && at.problem.is_fp8() ? 32 : 64) << 10;
  return bytes / (schedule.outputs * schedule.contraction / 2);
}

MatmulChoice hopper_matmul(const MatmulCase& at) {
  const MatmulProblem& problem = at.problem;
  if (at.tokens(16, 256) == 256 && at.fills_the_chip(256, 128) && problem.aligned) return hopper_many_tokens(at);

  const bool fold = problem.x_dtype != DType::bf16;
  MatmulSchedule schedule{.tokens = at.tokens(16, 128), .producer_warps = 4, .fold = fold, .overlap = fold};
  if (schedule.tokens <= 32) {
    shape_fewest_tokens(at, schedule);
  } else {
    shape_some_tokens(at, schedule);
  }
  if (problem.scale_alignment == 16 && schedule.trip_suits_a_ring())
    schedule.scale_depth = schedule.resident_blocks == 2 && schedule.trip() == 512 ? 4 : 2;
  schedule.depth = deepest_rings(problem, at.target, schedule, steps_in_flight(at, schedule));
  at.split_for(schedule, at.cores);
  schedule.stream_weights = at.tokens(16, 256) <= schedule.tokens;  // Then no second tile reads them.
  // Over all blocks, about what memory delivers in the two microseconds between one kernel's last load and the next
  // one's first. More would hold up that first load.
  if (!problem.group_offsets) schedule.head_start = schedule.tokens <= 32 ? 1024 : 512;
  return {schedule, "the time goes to reading weights, so each block streams its own in long steps"};
}

MatmulChoice gpu_matmul(const MatmulCase& at) {
  if (at.tokens(16, 128) == 128 && at.fills_the_chip(128, 128)) {
    return {widened_schedule(at.problem, at.target), "many tokens share each unpacked weight"};
  }
  MatmulSchedule schedule{.tokens = at.tokens(16, 64), .resident_blocks = 2};
  schedule.contraction = schedule.tokens <= 32 ? 128 : 64;
  schedule.depth = deepest_rings(at.problem, at.target, schedule, 4);
  at.split_for(schedule, 4 * at.cores);
  return {schedule, "the time goes to reading weights, so many small blocks are in flight"};
}

/// The unpacked weights, and at the end the sums, pass through shared memory whole.
MatmulChoice vulkan_matmul(const MatmulCase& at) {
  const target::VulkanAbilities& device = *at.target.vulkan;
  MatmulSchedule schedule{
      .contraction = ir::scale_block, .warps = std::min(device.most_warps, 4), .resident_blocks = 4, .depth = 1};
  auto matrix = target::best_matrix(device, DType::bf16);
  if (!matrix && at.problem.x_dtype != DType::bf16 && device.shared_bytes >= 32768 && !device.is_software) {
    matrix = target::best_matrix(device, DType::f16);
    schedule.fold = matrix.has_value();
  }
  if (!matrix) {
    schedule.outputs = std::min(target::lane_grid(device.lanes)[0] * schedule.warps * (device.is_software ? 1 : 2), 32);
    schedule.tokens = device.is_software ? 16 : at.tokens(8, 32);
    return {schedule,
            "the device has no matrices that hold the weights, so small tiles go through plain multiply-adds"};
  }
  schedule.outputs = matrix->rows * schedule.warps;
  const int most_tokens = device.shared_bytes < 49152 ? 16 : (schedule.fold ? 32 : 64);
  schedule.tokens = round_up(at.tokens(16, most_tokens), matrix->columns);
  return {schedule, "each subgroup unpacks one strip of cooperative matrices"};
}

MatmulChoice cpu_matmul(const MatmulCase& at) {
  MatmulSchedule schedule{.tokens = at.tokens(1, 128), .outputs = 16, .contraction = 256, .warps = 1, .scale_depth = 1};
  if (schedule.tokens <= 4) schedule.contraction = 1024;
  if (schedule.tokens <= 8) return {schedule, "few tokens: vectors run along the contraction"};
  schedule.outputs = 192;
  schedule.contraction = 128;
  return {schedule, "vectors run along the tokens, and tall tiles share the cost of turning them"};
}

}  // namespace

MatmulChoice choose_schedule(const MatmulProblem& problem, const target::Target& target, const MatmulLengths& lengths,
                             int cores) {
  const MatmulCase at{problem, target, lengths, cores};
  if (!target.is_gpu()) return cpu_matmul(at);
  if (target.vulkan != nullptr) return vulkan_matmul(at);
  return target.matrix_unit == target::MatrixUnit::warpgroup ? hopper_matmul(at) : gpu_matmul(at);
}

MatmulSchedule widened_schedule(const MatmulProblem& problem, const target::Target& target) {
  const bool on_hopper = target.matrix_unit == target::MatrixUnit::warpgroup;
  if (on_hopper && problem.x_dtype != DType::f16) {
    MatmulSchedule schedule = surveyed_schedule(problem);
    schedule.ping_pong = true;
    schedule.widen_first = problem.is_fp8();
    return schedule;
  }
  MatmulSchedule schedule{
      .tokens = 128, .outputs = 128, .contraction = 64, .warps = 8, .widen_first = problem.is_fp8()};
  if (on_hopper) schedule.producer_warps = 4;
  schedule.depth = deepest_rings(problem, target, schedule, schedule.producer_warps > 0 ? 6 : 3);
  return schedule;
}

std::string describe(const MatmulSchedule& schedule) { return describe_fields(matmul_fields, schedule); }

MatmulSchedule amend(MatmulSchedule schedule, std::string_view text) {
  return amend_fields(matmul_fields, schedule, text);
}

}  // namespace warpkiln::kernels
