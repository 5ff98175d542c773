// A Vulkan device has no name to look up, so its schedule follows from its matrices, its lanes and its shared memory.
#include <algorithm>
#include <numeric>

#include "kernels/attention/tables.h"
#include "numeric/fp8.h"
#include "support/integers.h"
#include "target/vulkan.h"

namespace warpkiln::kernels {
namespace {

/// For the tickets that are put aside, and what one thread tells the others.
constexpr int list_bytes = 1280;

/// Equal parts, so that the last is not mostly padding.
int split_columns(int dim_v, int most) {
  return dim_v <= most ? 0 : tile_width(divide_up(dim_v, divide_up(dim_v, most)));
}

/// With so many partial sums of a row, no lane needs another's.
int columns_among_lanes(const target::CooperativeShape& matrix, int lanes) {
  int columns = 1;
  for (int bit = 0; 1 << bit < matrix.rows * matrix.columns; ++bit) {
    const bool moves_lanes = lanes << bit >= matrix.rows * matrix.columns;
    if (moves_lanes) columns = std::max(columns, matrix.order.steps.at(bit) % matrix.columns * 2);
  }
  return columns;
}

/// What the loaded operands leave must hold the weights and some lists.
bool fits_beside_operands(const AttentionSchedule& schedule, const target::VulkanAbilities& device,
                          const std::optional<target::CooperativeShape>& matrix) {
  const int room = device.shared_bytes - target::staging_bytes(device, 1) -
                   (schedule.q_in_registers ? 0 : target::staging_bytes(device, 0));
  if (!matrix) return schedule.queries * (schedule.keys + 1) * 4 + list_bytes <= room;
  const int weights = target::chains(device, *matrix) ? 0 : schedule.queries * (schedule.keys + 8) * 2;
  return weights + list_bytes <= room;
}

/// For a schedule whose two buffers of operands leave no room for a second block.
std::optional<AttentionSchedule> taller_and_alone(AttentionSchedule schedule, const target::VulkanAbilities& device,
                                                  const target::CooperativeShape& matrix, int width) {
  if (2 * schedule.keys * (width + 8) * 2 + list_bytes <= target::shared_bytes_each(device, 2)) return std::nullopt;
  schedule.queries *= 2;
  schedule.warps *= 2;
  schedule.resident_blocks = 1;
  const bool fits = schedule.warps <= device.most_warps && fits_beside_operands(schedule, device, matrix);
  return fits && schedule.q_in_registers ? std::optional(schedule) : std::nullopt;
}

}  // namespace

ScheduleChoice vulkan_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q) {
  const target::VulkanAbilities& device = *target.vulkan;
  const auto matrix = target::best_matrix(device, numeric::is_fp8(problem.dtype) ? DType::f16 : problem.dtype);
  const auto [rows, columns] = matrix ? layout::Point{matrix->rows, matrix->columns} : target::lane_grid(device.lanes);
  const int fewest_keys = std::lcm(8, matrix ? std::lcm(columns, matrix->contraction) : columns);
  const int warps = std::min(device.most_warps, 4);
  AttentionSchedule schedule{.keys = fewest_keys, .warps = warps, .resident_blocks = 2, .k_depth = 1, .v_depth = 1};
  schedule.sum_columns = std::min(matrix ? columns_among_lanes(*matrix, device.lanes) : columns, 16);

  if (device.is_software) {
    schedule.queries = rows * warps;
    schedule.value_columns = split_columns(problem.dim_v, matrix ? 16 : 64);
    schedule.fast_loop = false;
    return {schedule, "a driver for CPUs takes long to compile large tiles"};
  }

  // A lane can afford about 128 registers for sums, and 32 for queries.
  const int most_columns = matrix ? std::clamp(128 * device.lanes / rows, 16, device.shared_bytes / 128) : 128;
  schedule.value_columns = split_columns(problem.dim_v, most_columns / 16 * 16);
  const int width = std::max(tile_width(problem.dim), tile_width(std::min(problem.dim_v, most_columns)));
  const int in_each_lane = rows * width / device.lanes;
  const bool is_plain = !problem.changes_scores() && !problem.dropout && !problem.needs_block_map();
  int strips = matrix ? (in_each_lane <= 32 && is_plain ? 2 : 1) : std::clamp(64 / std::max(in_each_lane, 1), 1, 4);
  while (strips > 1 && seq_q <= rows * warps * (strips / 2)) strips /= 2;
  schedule.queries = rows * warps * strips;
  schedule.keys = round_up(matrix && in_each_lane <= 64 ? 64 : 32, fewest_keys);
  schedule.q_in_registers = matrix && rows * tile_width(problem.dim) / device.lanes <= 64;
  // Two strips fill the registers. Skewed, NVIDIA's driver spills few of them, and an H200 is 11% faster at dim 64.
  schedule.skew = schedule.preread = matrix && strips > 1;
  schedule.join_tiles = schedule.skew && !problem.causal;  // On an H100 it gains 3%, but with a mask loses up to 11%.
  schedule.fast_loop = matrix && !problem.may_hide_by_score();

  while (!fits_beside_operands(schedule, device, matrix) && schedule.queries > rows) {
    if (schedule.keys > 2 * fewest_keys) {
      schedule.keys = round_up(schedule.keys / 2, fewest_keys);
    } else {
      schedule.queries = round_up(schedule.queries / 2, rows);
      schedule.warps = std::min(schedule.warps, schedule.queries / rows);
    }
  }
  if (!matrix)
    return {schedule, "the device has no matrices of this type, so small tiles go through plain multiply-adds"};
  if (auto taller = taller_and_alone(schedule, device, *matrix, width); taller && seq_q > schedule.queries) {
    // No other block fills its pauses, so its own P V must cover the softmax, and the start of the next tile.
    taller->skew = taller->join_tiles = taller->preread = is_plain;
    return {*taller, "two blocks would not fit in shared memory, so one has the subgroups of both"};
  }
  return {schedule, "each subgroup has as many rows of cooperative matrices as its registers hold"};
}

}  // namespace warpkiln::kernels
