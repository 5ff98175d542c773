#include "kernels/matmul/arguments.h"

#include <algorithm>

#include "kernels/tensors.h"
#include "kernels/tickets.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using Part = MatmulProgram::Part;
using Needs = MatmulProgram::Needs;

static_assert(matmul_counters == Tickets::counters);

/// What a call's kernels hand to one another, by its offset in the scratch memory. The verdict is first.
struct ScratchPlan {
  ScratchPlan(const MatmulSchedule& schedule, const MatmulLengths& lengths)
      : survey_rows(1 + divide_up(lengths.k, scales_in_word * ir::scale_block)),
        survey_columns(round_up(lengths.n, 4)),
        partial_columns(round_up(lengths.m, 4)),
        rest(survey +
             (schedule.survey ? round_up(4 * lengths.experts * survey_rows * survey_columns, line_bytes) : 0)) {}

  static constexpr std::int64_t line_bytes = 128;
  static constexpr std::int64_t survey = line_bytes;
  std::int64_t survey_rows, survey_columns, partial_columns;  ///< Rows are whole multiples of 16 bytes.
  std::int64_t rest;                                          ///< The wide x, or the partial sums.
};

bool has_verdict(const MatmulProgram& program) {
  return program.part == Part::survey || program.needs != Needs::nothing;
}

bool reads_scales_as_words(const MatmulProgram& program) {
  return program.part == Part::survey && program.problem.scale_alignment == 16;
}

ir::TensorArgument as_words(ir::TensorArgument scales) {
  scales.sizes[2] /= scales_in_word;
  for (const int axis : {0, 1}) scales.strides[axis] /= scales_in_word;
  return scales;
}

lang::GlobalTensor scales_argument(const MatmulProgram& program) {
  if (reads_scales_as_words(program)) return array_argument(DType::i32, 3, true);
  // Outside a ring a thread fetches single bytes, which it need not touch before it uses them.
  const bool in_a_ring = program.schedule.scale_depth > 0 && program.schedule.trip_suits_a_ring();
  return lang::tensor_argument(DType::u8, ir::Shape(3, ir::any_size),
                               std::min(program.problem.scale_alignment, in_a_ring ? 16 : 1));
}

bool reads_wide_x(const MatmulProgram& program) {
  return program.part == Part::multiply && program.schedule.widen_first;
}

/// Whether x is widened by a kernel of its own, always or if the survey says so.
bool may_widen_first(const MatmulProblem& problem, const MatmulSchedule& schedule) {
  return problem.is_fp8() && ((schedule.survey && schedule.fold) || schedule.widen_first);
}

void check_schedule(const MatmulProblem& problem, const MatmulSchedule& schedule) {
  require(schedule.contraction % ir::scale_block == 0, "schedule's contraction must be a multiple of 32, but is {}",
          schedule.contraction);
  require(schedule.tokens % schedule.pieces == 0, "schedule's pieces must divide its {} tokens, but is {}",
          schedule.tokens, schedule.pieces);
  require(!schedule.survey || schedule.fold || schedule.widen_first || problem.x_dtype == DType::bf16,
          "schedule's survey=1 needs fold=1, widen_first=1 or an x in bf16");
  require(!schedule.survey || (schedule.steps == 1 && scales_in_word * ir::scale_block % schedule.contraction == 0),
          "schedule's survey=1 needs steps=1 and a contraction of 32, 64 or 128");
  require(!problem.group_offsets || (schedule.head_start == 0 && !schedule.staged_output),
          "schedule's head_start and staged_output must be 0 with group_offsets");
  require(!schedule.halve_last_wave || (schedule.survey && schedule.pieces == 2 && !problem.group_offsets),
          "schedule's halve_last_wave=1 needs survey=1, pieces=2 and no group_offsets");
  require(!schedule.widen_first || (!schedule.fold && problem.is_fp8()),
          "schedule's widen_first=1 needs fold=0 and an x in fp8");
  require(schedule.splits == 1 || !(problem.group_offsets || schedule.survey || schedule.widen_first),
          "schedule's splits must be 1 with group_offsets, survey=1 or widen_first=1, but is {}", schedule.splits);
}

MatmulLaunch multiply_launch(const MatmulProgram& program, const MatmulLengths& lengths, int cores) {
  const MatmulSchedule& schedule = program.schedule;
  const std::int64_t bands = program.problem.group_offsets
                                 ? std::min(lengths.m, lengths.m / schedule.tokens + lengths.experts + 1)
                                 : divide_up(lengths.m, schedule.tokens);
  const std::int64_t across = divide_up(lengths.n, schedule.outputs);
  const std::int64_t tiles = std::min<std::int64_t>(bands * across, std::int64_t{1} << 40) * schedule.splits;
  return {program, Tickets::blocks_for(tiles, cores * schedule.resident_blocks)};
}

}  // namespace

MatmulArguments::MatmulArguments(const MatmulProgram& program)
    : program(program), problem(program.problem), schedule(program.schedule) {
  x = array_argument(reads_wide_x(program) ? DType::bf16 : problem.x_dtype, 2,
                     problem.aligned || reads_wide_x(program));
  weights = array_argument(DType::u8, 3, problem.aligned);
  scales = scales_argument(program);
  out = array_argument(problem.out_dtype, 3, problem.out_aligned);
  if (problem.x_scales) x_scales = array_argument(*problem.x_scales, 2);
  if (problem.bias) bias = array_argument(*problem.bias, 3);
  if (problem.group_offsets) group_offsets = array_argument(*problem.group_offsets, 1);
  x_scale = lang::scalar_argument(DType::f32);
  counters = lang::tensor_argument(DType::i32, {matmul_counters});
  if (has_verdict(program)) verdict = lang::tensor_argument(DType::i32, {1});
  if (schedule.survey) survey = array_argument(DType::i32, 3, true);
  if (program.part == Part::widen) wide_x = array_argument(DType::bf16, 2, true);
  if (schedule.splits > 1) partials = array_argument(DType::f32, 3, true);
}

ArgumentList MatmulLaunch::arguments(const MatmulOperands& operands, void* counters) const {
  using ir::TensorArgument;
  const auto [m, n, k, experts] = operands.lengths();
  const MatmulProblem& problem = program.problem;
  const ScratchPlan plan(program.schedule, operands.lengths());
  const auto scratch = [&](std::int64_t offset, std::int64_t planes, std::int64_t rows, std::int64_t columns) {
    return dense_argument(address_in(operands.scratch, offset), {planes, rows, columns, 1});
  };
  const TensorArgument wide_x = scratch(plan.rest, m, k, 1);
  const TensorArgument& out = operands.out;

  ArgumentList list;
  list.add(reads_wide_x(program) ? wide_x : operands.x);
  list.add(operands.weights);
  list.add(reads_scales_as_words(program) ? as_words(operands.scales) : operands.scales);
  list.add(TensorArgument{
      out.data, {problem.group_offsets ? m : 1, m, n}, {out.strides[0], out.strides[0], out.strides[1]}});
  if (problem.x_scales) list.add(operands.x_scales);
  if (problem.bias) list.add(operands.bias);
  if (problem.group_offsets) list.add(operands.group_offsets);
  list.add(operands.x_scale);
  list.add(TensorArgument{counters, {matmul_counters}, {1}});
  if (has_verdict(program)) list.add(TensorArgument{operands.scratch, {1}, {1}});
  if (program.schedule.survey) list.add(scratch(ScratchPlan::survey, experts, plan.survey_rows, plan.survey_columns));
  if (program.part == Part::widen) list.add(wide_x);
  if (program.schedule.splits > 1) list.add(scratch(plan.rest, program.schedule.splits, n, plan.partial_columns));
  return list;
}

lang::Value MatmulArguments::if_needed(const lang::Value& count) const {
  if (program.needs == Needs::nothing) return count;
  return where(read(verdict, 0) == (program.needs == Needs::wide_scales ? 1 : 0), count, 0);
}

lang::Value pieces_of(const lang::Value& length, const lang::Value& piece) {
  return length / piece + minimum(length % piece, 1);
}

std::int64_t matmul_scratch_bytes(const MatmulProblem& problem, const MatmulSchedule& schedule,
                                  const MatmulLengths& lengths) {
  check_schedule(problem, schedule);
  const ScratchPlan plan(schedule, lengths);
  if (schedule.splits > 1) return plan.rest + 4 * plan.partial_columns * lengths.n * schedule.splits;
  if (may_widen_first(problem, schedule)) return plan.rest + 2 * lengths.m * lengths.k;
  return schedule.survey ? plan.rest : 0;
}

void for_each_launch(const MatmulProblem& problem, const MatmulSchedule& schedule, const target::Target& target,
                     const MatmulLengths& lengths, int cores, const std::function<void(const MatmulLaunch&)>& visit) {
  check_schedule(problem, schedule);
  // The blocks of these share out their tiles by turns.
  const auto beside = [&](const MatmulProgram& program, std::int64_t tiles) {
    check_tile_count(tiles);
    visit({program, static_cast<int>(
                        std::clamp<std::int64_t>(tiles, 1, std::int64_t{cores} * program.schedule.resident_blocks))});
  };
  const auto tiles_of = [](std::int64_t rows, std::int64_t columns, layout::Point tile) {
    return divide_up(rows, tile[0]) * divide_up(columns, tile[1]);
  };

  MatmulProgram last{Part::multiply, problem, schedule};
  if (schedule.survey) {
    // Small blocks, since the time goes to each thread's chain of loads.
    const MatmulSchedule team{.outputs = 8, .warps = 1, .resident_blocks = 16, .survey = true};
    beside({Part::survey, problem, team}, lengths.experts * divide_up(lengths.n, team.outputs));
  }
  if (schedule.survey && schedule.fold) {
    visit(multiply_launch({Part::multiply, problem, schedule, Needs::narrow_scales}, lengths, cores));
    last = {Part::multiply, problem, widened_schedule(problem, target), Needs::wide_scales};
  }
  if (last.schedule.widen_first) {
    // The scratch memory is laid out as the kernel that reads the copy has it.
    const MatmulSchedule team{
        .producer_warps = schedule.producer_warps, .resident_blocks = 4, .survey = last.schedule.survey};
    beside({Part::widen, problem, team, last.needs}, tiles_of(lengths.m, lengths.k, widen_tile));
  }
  visit(multiply_launch(last, lengths, cores));
  if (schedule.splits > 1) {
    beside({Part::merge, problem, {.splits = schedule.splits, .resident_blocks = 4}},
           tiles_of(lengths.m, lengths.n, merge_tile));
  }
}

}  // namespace warpkiln::kernels
