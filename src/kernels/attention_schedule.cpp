#include "kernels/attention_schedule.h"

#include <array>

#include "kernels/attention_tables.h"
#include "kernels/schedule_text.h"

namespace warpkiln::kernels {
namespace {

using Field = ScheduleField<AttentionSchedule>;

constexpr std::array fields{
    Field{"queries", &AttentionSchedule::queries, 1, 1024},
    Field{"keys", &AttentionSchedule::keys, 1, 1024},
    Field{"warps", &AttentionSchedule::warps, 1, 32},
    Field{"producer_warps", &AttentionSchedule::producer_warps, 0, 4},
    Field{"resident_blocks", &AttentionSchedule::resident_blocks, 1, 16},
    Field{"q_depth", &AttentionSchedule::q_depth, 0, 16},
    Field{"k_depth", &AttentionSchedule::k_depth, 1, 16},
    Field{"v_depth", &AttentionSchedule::v_depth, 1, 16},
    Field{"sum_columns", &AttentionSchedule::sum_columns, 1, 16},
    Field{"q_in_registers", &AttentionSchedule::q_in_registers},
    Field{"skew", &AttentionSchedule::skew},
    Field{"join_tiles", &AttentionSchedule::join_tiles},
    Field{"ping_pong", &AttentionSchedule::ping_pong},
    Field{"staged_output", &AttentionSchedule::staged_output},
    Field{"fast_loop", &AttentionSchedule::fast_loop},
    Field{"value_columns", &AttentionSchedule::value_columns, 0, 512},
    Field{"bias_depth", &AttentionSchedule::bias_depth, 0, 16},
    Field{"copy_together", &AttentionSchedule::copy_together},
    Field{"share_slots", &AttentionSchedule::share_slots},
    Field{"read_ahead", &AttentionSchedule::read_ahead, 0, 8},
    Field{"read_slices", &AttentionSchedule::read_slices},
    Field{"preread", &AttentionSchedule::preread},
    Field{"fp8_dots", &AttentionSchedule::fp8_dots},
    Field{"settle_keys", &AttentionSchedule::settle_keys, 0, 1 << 20},
};

}  // namespace

ScheduleChoice choose_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                               std::int64_t seq_k, Grid grid) {
  if (target.vulkan != nullptr) return vulkan_schedule(problem, target, seq_q);
  if (!target.is_gpu()) return cpu_schedule(problem, target, seq_q, seq_k);
  if (target.matrix_unit == target::MatrixUnit::wave) return amd_schedule(problem, target, seq_q, grid);
  return gpu_schedule(problem, target, seq_q, seq_k);
}

std::string describe(const AttentionSchedule& schedule) { return describe_fields(fields, schedule); }

AttentionSchedule amend(AttentionSchedule schedule, std::string_view text) {
  return amend_fields(fields, schedule, text);
}

}  // namespace warpkiln::kernels
