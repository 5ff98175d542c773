// The kernel that follows attention whose keys were split.
#include <vector>

#include "kernels/attention/attention.h"
#include "kernels/attention/mask.h"
#include "kernels/attention/merge.h"
#include "kernels/attention/scores.h"
#include "kernels/tiling.h"
#include "lang/early_start.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

/// A piece of several rows takes its parts one after another, but a few loads wait for memory together.
Merge merge_rows(const AttentionArguments& with, const Value& parts, const lang::Coordinates& piece, int rows,
                 int columns) {
  const int parts_in_a_step = columns <= 16 ? 8 : 4;
  Merge merge(rows, columns);
  for_range(0, tiles_over(parts, parts_in_a_step), [&](const Value& step) {
    std::vector<Merge::Part> loaded;
    for (int offset = 0; offset < parts_in_a_step; ++offset) {
      const Value number = step * parts_in_a_step + offset;
      const Value part = where(number < parts, number, -1);
      const Value top = load(with.part_weights, {piece[0], part, piece[1], 0}, rows, 1);
      loaded.push_back({load(with.part_outs, {piece[0], part, piece[1], piece[2]}, rows, columns),
                        where(part < 0, unseen, top), load(with.part_weights, {piece[0], part, piece[1], 1}, rows, 1)});
    }
    for (const Merge::Part& part : loaded) merge.add(part);
  });
  return merge;
}

/// A piece of one row takes a tile of parts at once.
Merge merge_row(const AttentionArguments& with, const Value& parts, const lang::Coordinates& piece, int columns) {
  constexpr int parts_in_a_step = 16;
  Merge merge(parts_in_a_step, columns);
  for_range(0, tiles_over(parts, parts_in_a_step), [&](const Value& step) {
    const Value first = step * parts_in_a_step;
    const auto find_part = [&](const lang::Coordinates& at) -> lang::Coordinates {
      return {at[0], where(at[2] < parts, at[2], -1), at[1]};
    };
    const auto of_parts = [&](const lang::GlobalTensor& tensor, const Value& column, int count) {
      return load(tensor, {{piece[0], piece[1], first, column}, find_part}, parts_in_a_step, count);
    };
    const Value is_part = lang::row_numbers(parts_in_a_step) < parts - first;
    merge.add({of_parts(with.part_outs, piece[2], columns), where(is_part, of_parts(with.part_weights, 0, 1), unseen),
               of_parts(with.part_weights, 1, 1)});
  });
  merge.fold();
  return merge;
}

/// Of the piece of a job's tile that starts at `row` and `column`.
void merge_piece(const AttentionArguments& with, const Jobs& jobs, const Job& job, const Value& row,
                 const Value& column) {
  const auto [rows, columns] = merged_extents(with.problem, with.schedule);
  const lang::Coordinates piece{jobs.slot_of(job), row, column};
  Merge merge = with.schedule.merge_rows == 1 ? merge_row(with, job.parts, piece, columns)
                                              : merge_rows(with, job.parts, piece, rows, columns);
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
  return lang::build_kernel("merge_parts", {.warps = 1}, [&] {
    if (schedule.early_start) lang::start_early(lang::Next::at_once);
    const AttentionArguments arguments(problem, schedule);
    const std::array<int, 2> extents = merged_extents(problem, schedule);
    const int across = divide_up(problem.dim_v, extents[1]);
    const Value down = (arguments.part_outs.size(2) - 1) / extents[0] + 1;
    const Value strip = lang::block_index() / across;

    const Jobs jobs(arguments);
    Job job;
    // Attention writes no lengths or offsets, and has itself waited for whatever does.
    lang::before_the_wait([&] {
      job = jobs.in_slot(strip / down);
      job.parts = AttentionMask(arguments, jobs, job).parts();
    });
    if_then((job.parts > 1) & (job.row < jobs.seq_q(job)), [&] {
      merge_piece(arguments, jobs, job, strip % down * extents[0], lang::block_index() % across * extents[1]);
    });
  });
}

}  // namespace warpkiln::kernels
