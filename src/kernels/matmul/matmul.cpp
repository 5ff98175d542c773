// The weights are the first operand of each dot, since that one may be in registers, where they are unpacked. So the
// sums come out as [outputs, tokens], and a tile may have as few tokens as the matrix unit's narrowest result.
#include "kernels/matmul/matmul.h"

#include <array>

#include "kernels/matmul/elementwise.h"
#include "kernels/matmul/survey.h"
#include "kernels/matmul/surveyed.h"
#include "kernels/matmul/trips.h"
#include "lang/early_start.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

/// Returns what the sums are still to be multiplied by. Where the unit times x_scale is a normal number it is exact,
/// and one multiplication does for both.
Value settle_unit(const MatmulArguments& with, MatmulSums& sums) {
  if (!sums.unit.defined()) return with.x_scale;
  const auto apply_unit = [&] {
    for (Value& sum : sums.pieces) sum *= sums.unit;
  };
  if (with.problem.x_scales) {
    apply_unit();
    return with.x_scale;
  }
  Value factor = sums.unit * with.x_scale;
  if_any((absolute(factor) < 0x1p-126) | (absolute(factor) > 0x1p127), [&] {
    apply_unit();
    factor = broadcast(with.x_scale, factor.rows(), 1);
  });
  return factor;
}

void store_sums(const MatmulTiles& tiles, const MatmulJob& job, MatmulSums sums) {
  const MatmulArguments& with = tiles.with;
  const lang::Route route = with.schedule.staged_output ? lang::Route::staged : lang::Route::direct;
  const Value factor = settle_unit(with, sums);
  for (int piece = 0; piece < with.schedule.pieces; ++piece) {
    Value token = job.token + piece * tiles.piece_tokens;
    // A half's second piece goes past the end, where it is dropped.
    if (piece > 0 && with.schedule.halve_last_wave) token = where(job.is_half, with.x.size(0), token);
    if (with.schedule.splits > 1) {
      store(with.partials, {job.split, job.output, token}, sums.pieces[piece]);
      continue;
    }
    const Value scaled = scale_and_shift(with, sums.pieces[piece], factor, job.expert, job.output, token);
    const Value result = convert(where(tiles.has_expert(job), scaled, 0), with.out.dtype());
    store(with.out, {job.group, token - job.group, job.output}, transpose(result), route);
  }
}

void multiply_tiles(const MatmulArguments& with) {
  const MatmulSchedule& schedule = with.schedule;
  const MatmulTiles tiles(with);
  MatmulJobs jobs(with);
  if (schedule.head_start > 0) prefetch_weights(with, jobs.locate({lang::block_index(), 0}));

  Tickets tickets(with.counters, with.if_needed(jobs.count()));
  MatmulJob job;
  const auto sum = [&] {
    if (schedule.survey) return sum_surveyed(tiles, job);
    return schedule.fold ? sum_folded(tiles, job, tickets)
                         : sum_widened(tiles, job, schedule.contraction, schedule.steps);
  };
  tickets.first_round([&](const Tickets::Ticket& ticket) { job = jobs.locate(ticket); },
                      [&] {
                        if_then(with.problem.group_offsets ? job.exists : lang::literal(1, DType::boolean),
                                [&] { store_sums(tiles, job, sum()); });
                      });
  if (!schedule.fold || schedule.survey) return;

  MatmulJobs again(with);
  tickets.second_round([&](const Tickets::Ticket& ticket) {
    const MatmulJob careful = again.locate(ticket);
    store_sums(tiles, careful, sum_widened(tiles, careful, schedule.second_contraction(), 1));
  });
}

}  // namespace

ir::Kernel matmul_kernel(const MatmulProgram& program) {
  using Part = MatmulProgram::Part;
  constexpr std::array names{"survey_scales", "widen_x", "scaled_matmul", "merge_partials"};
  const MatmulSchedule& schedule = program.schedule;
  const lang::Team team{schedule.warps, schedule.producer_warps, schedule.ping_pong, schedule.resident_blocks};
  const auto run_part = [&] {
    const MatmulArguments arguments(program);
    lang::start_early(schedule.head_start > 0 ? lang::Next::at_the_last_once : lang::Next::after_the_wait);
    switch (program.part) {
      case Part::survey: return survey_scales(arguments);
      case Part::widen: return widen_x(arguments);
      case Part::multiply: return multiply_tiles(arguments);
      case Part::merge: return merge_partials(arguments);
    }
  };
  lang::Tactics tactics{.release_in_pauses = schedule.release_in_pauses};
  // Short sums need every register that the producer can spare, and without groups it has little to work out.
  if (schedule.survey && schedule.pieces > 1 && !program.problem.group_offsets) tactics.producer_registers = 24;
  return lang::build_kernel(names.at(static_cast<int>(program.part)), team, run_part, tactics);
}

}  // namespace warpkiln::kernels
