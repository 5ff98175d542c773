// The kernel that follows attention whose keys were split.
#include <limits>
#include <vector>

#include "kernels/attention/attention.h"
#include "kernels/attention/mask.h"
#include "kernels/attention/merge.h"
#include "kernels/attention/scores.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

/// Parts whose loads wait for memory together.
constexpr int parts_in_a_step = 4;

/// Of the piece of a job's tile that starts at `row` and `column`.
void merge_piece(const AttentionArguments& with, const Jobs& jobs, const Job& job, const Value& row,
                 const Value& column) {
  const std::array<int, 2> extents = merged_extents(with.problem, with.schedule);
  const int rows = extents[0];
  const Value slot = jobs.slot_of(job);
  Merge merge(rows, extents[1]);
  for_range(0, (job.parts - 1) / parts_in_a_step + 1, [&](const Value& step) {
    std::vector<Merge::Part> parts;
    for (int offset = 0; offset < parts_in_a_step; ++offset) {
      const Value number = step * parts_in_a_step + offset;
      const Value part = where(number < job.parts, number, -1);
      const Value top = load(with.part_weights, {slot, part, row, 0}, rows, 1);
      parts.push_back({load(with.part_outs, {slot, part, row, column}, rows, extents[1]),
                       where(part < 0, -std::numeric_limits<double>::infinity(), top),
                       load(with.part_weights, {slot, part, row, 1}, rows, 1)});
    }
    for (const Merge::Part& part : parts) merge.add(part);
  });
  if (with.problem.sink_logits) {
    const int packed = with.schedule.packed_heads;
    const Value head = job.head + (row + lang::row_numbers(rows)) % packed;
    merge.add({0.0, convert(element_of(with.sink_logits, {head}), DType::f32), 1.0});
  }

  lang::Place place = jobs.in_out(job);
  place.start[2] += row;
  place.start[3] = column;
  store(with.out, place, merge.out());
  store(with.lse, place, merge.log_sum_exp());  // It has one column, so only the first piece of a row writes it.
}

}  // namespace

ir::Kernel merge_parts_kernel(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  ir::Kernel kernel = lang::build_kernel("merge_parts", {.warps = 1}, [&] {
    const AttentionArguments arguments(problem, schedule);
    const std::array<int, 2> extents = merged_extents(problem, schedule);
    const int across = divide_up(problem.dim_v, extents[1]);
    const Value down = (arguments.part_outs.size(2) - 1) / extents[0] + 1;
    const Value strip = lang::block_index() / across;

    const Jobs jobs(arguments);
    Job job = jobs.in_slot(strip / down);
    job.parts = AttentionMask(arguments, jobs, job).parts();
    if_then((job.parts > 1) & (job.row < jobs.seq_q(job)), [&] {
      merge_piece(arguments, jobs, job, strip % down * extents[0], lang::block_index() % across * extents[1]);
    });
  });
  if (schedule.starts_early) kernel.attributes.set("starts_early", 1);
  return kernel;
}

}  // namespace warpkiln::kernels
