#include <algorithm>

#include "kernels/attention_tables.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::kernels {
namespace {

ScheduleChoice hopper_schedule(const AttentionProblem& problem, std::int64_t seq_q) {
  const int width = tile_width(std::max(problem.dim, problem.dim_v));
  AttentionSchedule schedule{.producer_warps = 4, .skew = true, .ping_pong = true};
  if (width > 128) {
    schedule.keys = 64;
    return {schedule, "wide heads leave registers for 64 keys"};
  }
  schedule.staged_output = true;
  if (width <= 64 && problem.aligned && seq_q > 128) {
    schedule.queries = 256;
    schedule.warps = 16;
    schedule.keys = 64;
    schedule.q_depth = 2;
    schedule.k_depth = schedule.v_depth = 4;
    schedule.join_tiles = true;
    return {schedule, "narrow heads are bound by exponentials, which four warpgroups keep busy"};
  }
  schedule.q_in_registers = true;
  schedule.join_tiles = problem.causal && seq_q <= 2048;
  return {schedule, "queries in registers halve the reads of shared memory in the first dot"};
}

ScheduleChoice ampere_schedule(const AttentionProblem& problem) {
  const int width = tile_width(std::max(problem.dim, problem.dim_v));
  if (width > 128) return {{.queries = 64, .keys = 64, .warps = 4, .k_depth = 1, .v_depth = 1}, "wide heads"};
  return {{.keys = 64, .warps = 4, .resident_blocks = 2, .k_depth = 1, .v_depth = 1}, "32 rows a warp"};
}

}  // namespace

ScheduleChoice gpu_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                            std::int64_t /*seq_k*/) {
  if (problem.dtype != DType::f16 && problem.dtype != DType::bf16) {
    fail<TypeError>("q must be f16 or bf16 on a GPU, but is {}; f32 runs on the device \"cpu\"",
                    numeric::name(problem.dtype));
  }
  require(std::max(problem.dim, problem.dim_v) <= 256,
          "head dims above 256 are not built yet on GPUs, but dim is {} and dim_v is {}", problem.dim, problem.dim_v);
  return target.matrix_unit == target::MatrixUnit::warpgroup ? hopper_schedule(problem, seq_q)
                                                             : ampere_schedule(problem);
}

}  // namespace warpkiln::kernels
