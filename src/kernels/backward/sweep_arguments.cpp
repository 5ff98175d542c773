// The arguments of a sweep: declared by the constructor, and passed in the same order by `sweep_launch`.
#include "kernels/backward/sweep_arguments.h"

#include <algorithm>

#include "kernels/attention/block_map.h"
#include "kernels/attention/sequences.h"
#include "kernels/backward/row_terms.h"
#include "kernels/tickets.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using ir::TensorArgument;

int columns_in_strip(const SweepSchedule& schedule, int dim) {
  return schedule.width(schedule.columns > 0 ? std::min(schedule.columns, dim) : dim);
}

std::int64_t strips_in_head(const Sweep& sweep, const AttentionOperands& forward) {
  return tiles_in_head(sweep.problem, forward, sweep.transposed() ? forward.k : forward.q, sweep.schedule.rows);
}

TensorArgument strip_map(const Sweep& sweep, const AttentionOperands& forward, void* data) {
  const std::int64_t others = (sweep.transposed() ? forward.q : forward.k).sizes[2];
  return map_argument(data, sweep.problem, forward,
                      {.tiles = strips_in_head(sweep, forward), .whole_blocks = others / sweep.schedule.step});
}

std::int64_t bias_tiles(const SweepSchedule& schedule, const TensorArgument& d_bias) {
  const auto& sizes = d_bias.sizes;
  return sizes[0] * sizes[1] * divide_up(sizes[2], schedule.rows) * divide_up(sizes[3], schedule.step);
}

}  // namespace

Sweep sweep_for(Gradient gives, const AttentionProblem& forward, DType gradient_dtype, int array) {
  Sweep sweep{gives, forward, array};
  AttentionProblem& problem = sweep.problem;
  problem.out_dtype = sweep.tallies() ? DType::f32 : gradient_dtype;
  problem.sink_logits.reset();  // The LSE holds all that is needed of them.
  if (problem.bias && sweep.transposed()) problem.bias->aligned = false;
  return sweep;
}

int Sweep::key_columns() const {
  const bool has_any = gives == Gradient::q || gives == Gradient::k || gives_k_and_v();
  return has_any ? columns_in_strip(schedule, problem.dim) : 0;
}

int Sweep::value_columns() const {
  return gives == Gradient::v || gives_k_and_v() ? columns_in_strip(schedule, problem.dim_v) : 0;
}

int Sweep::splits() const {
  const auto parts = [](int dim, int columns) { return columns > 0 ? divide_up(dim, columns) : 1; };
  return std::max(parts(problem.dim, key_columns()), parts(problem.dim_v, value_columns()));
}

SweepArguments::SweepArguments(const Sweep& sweep)
    : ScoreArguments(sweep.problem), sweep(sweep), schedule(sweep.schedule) {
  const ir::Shape any_four(4, ir::any_size);
  q = heads_argument(problem.dtype, problem.dim, problem.aligned);
  k = heads_argument(problem.dtype, problem.dim, problem.aligned);
  v = heads_argument(problem.dtype, problem.dim_v, problem.aligned);
  d_out = heads_argument(problem.dtype, problem.dim_v, problem.aligned);
  const int alignment = sweep.transposed() ? row_terms_alignment : 0;
  references = lang::tensor_argument(DType::f32, any_four, alignment);
  deltas = lang::tensor_argument(DType::f32, any_four, alignment);
  if (sweep.key_columns() > 0) gradient = heads_argument(problem.out_dtype, problem.dim, problem.aligned);
  if (sweep.value_columns() > 0) d_v = heads_argument(problem.out_dtype, problem.dim_v, problem.aligned);
  if (sweep.shares_d_q()) query_sums = array_argument(DType::f32, 4, true);
  if (sweep.gives == Gradient::bias) gradient = array_argument(problem.out_dtype, 4);
  counters = lang::tensor_argument(DType::i32, {Tickets::counters});
  scale = lang::scalar_argument(DType::f32);
  last_heads = lang::scalar_argument(DType::i32);
  declare_scores();
  if (sweep.needs_map()) block_map = array_argument(DType::i32, 4);
  if (sweep.tallies()) tally.emplace();
}

std::int64_t sweep_map_bytes(const Sweep& sweep, const AttentionOperands& forward) {
  if (!sweep.needs_map()) return 0;
  const TensorArgument map = strip_map(sweep, forward, nullptr);
  check_map_size(map);
  return 4 * dense_elements(map);
}

AttentionLaunch sweep_launch(const Sweep& sweep, const AttentionOperands& forward, const SweepOperands& operands,
                             int cores) {
  const AttentionProblem& problem = sweep.problem;
  const std::int64_t heads = forward.q.sizes[0] * (sweep.transposed() ? forward.k : forward.q).sizes[1];
  const std::int64_t strips = strips_in_head(sweep, forward) * sweep.splits();
  const std::int64_t jobs =
      sweep.gives == Gradient::bias ? bias_tiles(sweep.schedule, operands.gradient) : heads * strips;
  AttentionLaunch launch{.blocks = Tickets::blocks_for(jobs, cores * sweep.schedule.resident_blocks)};

  ArgumentList& list = launch.arguments;
  const auto turned = [&](const TensorArgument& tensor) { return sweep.transposed() ? transposed(tensor) : tensor; };
  const auto output = [&](const TensorArgument& tensor) {
    return problem.ragged() ? views_up_to_each_row(tensor, problem.out_dtype) : tensor;
  };
  for (const TensorArgument* input : {&forward.q, &forward.k, &forward.v, &operands.d_out})
    list.add(problem.ragged() ? views_from_each_row(*input) : *input);
  list.add(turned(operands.references));
  list.add(turned(operands.deltas));
  if (sweep.key_columns() > 0) list.add(output(operands.gradient));
  if (sweep.value_columns() > 0) list.add(output(operands.d_v));
  if (sweep.shares_d_q()) list.add(operands.query_sums);
  if (sweep.gives == Gradient::bias) list.add(operands.gradient);
  list.add(TensorArgument{forward.counters, {Tickets::counters}, {1}});
  list.add(forward.scale);
  // Enough heads go together at the end for the long strips before them to finish.
  list.add(problem.causal
               ? std::min(divide_up(std::int64_t{launch.blocks} * 4, std::max<std::int64_t>(strips, 1)), heads)
               : 1);

  AttentionOperands scores = forward;
  scores.bias = turned(forward.bias);
  scores.mask = turned(forward.mask);
  add_score_arguments(list, problem, scores);
  if (sweep.needs_map()) {
    const TensorArgument map = strip_map(sweep, forward, operands.map);
    launch.map_blocks = static_cast<int>(map.sizes[0] * map.sizes[1] * map.sizes[2]);
    list.add(map);
  }
  if (sweep.tallies()) add_tally_arguments(list, operands.tally);
  return launch;
}

}  // namespace warpkiln::kernels
