#include "api/attention/backward.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "api/attention/keys.h"
#include "api/attention/shapes.h"
#include "api/strided_copy.h"
#include "api/tensor_checks.h"
#include "kernels/backward/query_sums.h"
#include "kernels/backward/tally.h"
#include "numeric/dtype.h"
#include "support/integers.h"

namespace warpkiln::api {
namespace {

using kernels::address_in;
using kernels::dense_elements;
using kernels::Gradient;

/// The bindings name every field, so that none can be overlooked.
runtime::Key key_of(std::string_view kernel, const kernels::Sweep& sweep) {
  const auto& [gives, problem, array, schedule] = sweep;
  const auto& [rows, step, warps, producer_warps, resident_blocks, depth, slice, columns, read_ahead, in_registers,
               ping_pong, staged_output] = schedule;
  const std::tuple fields(kernel, gives, array, std::bit_cast<std::uintptr_t>(problem.score_mod),
                          std::bit_cast<std::uintptr_t>(problem.mask_mod), rows, step, warps, producer_warps,
                          resident_blocks, depth, slice, columns, read_ahead, in_registers, ping_pong, staged_output);
  return std::make_from_tuple<runtime::Key>(std::tuple_cat(fields, words_of(problem)));
}

runtime::Key key_of(const kernels::RowTermsProblem& problem) {
  const auto& [dtype, out_dtype, d_out_dtype, aligned, q_starts, warps] = problem;
  return runtime::Key("row_terms", dtype, out_dtype, d_out_dtype, aligned, q_starts, warps);
}

std::int64_t element_count(const Tensor& tensor) {
  return static_cast<std::int64_t>(dense_bytes(tensor)) / numeric::bytes(tensor.dtype);
}

void differentiate_through_copies(runtime::Device& device, BackwardCall call, std::string_view amendment) {
  AttentionOptions& options = call.options;
  if (call.q.location != location_of(device)) options.workspace.reset();
  Stage stage(device, options.stream);
  for_each_saved(call, [&](std::string_view /*name*/, Tensor& tensor) { tensor = stage.input(tensor); });
  const std::vector<Tensor> captured = stage_options(stage, options);
  for_each_gradient(call.gradients, [&](std::string_view /*name*/, Tensor& tensor) { tensor = stage.output(tensor); });
  BackwardPlan(device, call, amendment, captured).launch(options.stream);
  stage.finish();
}

}  // namespace

BackwardPlan::BackwardPlan(runtime::Device& device, const BackwardCall& call, std::string_view amendment,
                           std::span<const Tensor> captured)
    : device_(&device),
      task_(task_of(call.q, call.k, call.v, call.out, call.options)),
      captured_(call.options, captured) {
  const AttentionOptions& options = call.options;
  // The forward pass takes keys that repeat as one head or one batch, but here each has a gradient of its own.
  const Tensor keys = heads_first(call.k, options);
  const Tensor values = heads_first(call.v, options);
  task_.operands.k = argument_of(keys);
  task_.operands.v = argument_of(values);
  kernels::AttentionProblem& problem = task_.problem;
  problem.shared_kv = problem.v_column_major = false;
  problem.aligned =
      has_aligned_rows(heads_first(call.q, options)) && has_aligned_rows(keys) && has_aligned_rows(values);
  if (call.gradients.sink_logits && !is_empty(*call.gradients.sink_logits)) d_sink_logits_ = call.gradients.sink_logits;

  plan_row_terms(call);
  plan_sweeps(call);
  for (PlannedSweep& planned : sweeps_)
    planned.sweep.schedule =
        kernels::amend(kernels::choose_schedule(planned.sweep, device.target()).schedule, amendment);
  share_out_scratch();
  if (options.workspace) workspace_ = scratch_in(*options.workspace, scratch_bytes_, "backward_workspace_bytes");
}

void BackwardPlan::plan_row_terms(const BackwardCall& call) {
  const kernels::AttentionProblem& problem = task_.problem;
  const Tensor out = heads_first(call.out, call.options);
  const Tensor d_out = heads_first(call.d_out, call.options);
  const auto [batch, heads, queries, dim_v, unused] = out.shape;
  // Autograd's dO often repeats one element, which should not slow the sweeps down.
  copies_d_out_ = d_out.dtype != problem.dtype || (problem.aligned && !has_aligned_rows(d_out));
  rows_problem_ = {.dtype = problem.dtype,
                   .out_dtype = out.dtype,
                   .d_out_dtype = d_out.dtype,
                   .aligned = problem.aligned && has_aligned_rows(out) && has_aligned_rows(d_out),
                   .q_starts = problem.q_starts,
                   .warps = kernels::warps_beside_sweeps(device_->target())};
  const auto [copies, term_heads, term_rows] = kernels::row_terms_shape(task_.operands.q, problem.ragged());
  const ir::TensorArgument terms = kernels::dense_argument(nullptr, {copies, term_heads, term_rows, 1});
  rows_ = {
      .out = argument_of(out),
      .d_out = argument_of(d_out),
      .lse = lse_argument_of(call.lse),
      .d_lse = lse_argument_of(call.d_lse),
      .references = terms,
      .deltas = terms,
      .in_base_2 = !problem.changes_scores(),
      .copy = copies_d_out_ ? kernels::dense_argument(nullptr, {batch, heads, queries, dim_v}) : ir::TensorArgument{},
      .q_starts = task_.operands.q_starts};
}

void BackwardPlan::plan_sweeps(const BackwardCall& call) {
  const AttentionGradients& gradients = call.gradients;
  const auto add = [&](Gradient gives, const Tensor& gradient, int array = 0) {
    if (is_empty(gradient)) return;
    sweeps_.push_back({kernels::sweep_for(gives, task_.problem, gradient.dtype, array), gradient});
  };
  const auto add_heads = [&](Gradient gives, const Tensor& first, const Tensor& last) {
    if (is_empty(first)) return;
    PlannedSweep planned{kernels::sweep_for(gives, task_.problem, first.dtype), heads_first(first, call.options),
                         heads_first(last, call.options)};
    planned.sweep.problem.aligned &= has_aligned_rows(planned.gradient) && has_aligned_rows(planned.d_v);
    sweeps_.push_back(planned);
  };
  const bool together = gradients.k && gradients.v && gradients.k->dtype == gradients.v->dtype &&
                        kernels::has_room_for_both(task_.problem, device_->target());
  if (together && should_sweep_once(call)) {
    summed_d_q_ = heads_first(*gradients.q, call.options);
    rows_.cleared = kernels::query_sums_argument(nullptr, task_.operands.q, false);
  } else if (gradients.q) {
    add_heads(Gradient::q, *gradients.q, *gradients.q);
  }
  if (together) {
    add_heads(sweeps_once() ? Gradient::q_k_and_v : Gradient::k_and_v, *gradients.k, *gradients.v);
  } else {
    if (gradients.k) add_heads(Gradient::k, *gradients.k, *gradients.k);
    if (gradients.v) add_heads(Gradient::v, *gradients.v, *gradients.v);
  }
  if (gradients.bias) add(Gradient::bias, with_rank(*gradients.bias, 4));
  for (const auto& [array, gradient] : gradients.arrays) {
    add(Gradient::array_peaks, gradient, number_of_array(call.options, array));
    add(Gradient::array_sums, gradient, number_of_array(call.options, array));
  }
}

bool BackwardPlan::should_sweep_once(const BackwardCall& call) const {
  const auto is_aligned = [&](const std::optional<Tensor>& gradient) {
    return gradient && has_aligned_rows(heads_first(*gradient, call.options));
  };
  if (call.options.deterministic || !kernels::can_sweep_once(task_.problem, device_->target())) return false;
  if (!is_aligned(call.gradients.q) || !is_aligned(call.gradients.k) || !is_aligned(call.gradients.v)) return false;
  return call.one_sweep.value_or(
      kernels::one_sweep_pays(task_.problem, task_.operands.q.sizes[2], task_.operands.k.sizes[2]));
}

/// The sweeps run one after another, so they share the room for a map and a tally.
void BackwardPlan::share_out_scratch() {
  const auto reserve = [&](std::int64_t bytes) {
    return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, alignment_bytes));
  };
  std::int64_t map_bytes = 0;
  std::int64_t tally_bytes = 0;
  for (const auto& [sweep, gradient, d_v] : sweeps_) {
    map_bytes = std::max(map_bytes, kernels::sweep_map_bytes(sweep, task_.operands));
    if (sweep.tallies()) tally_bytes = std::max(tally_bytes, kernels::tally_bytes(element_count(gradient)));
  }
  offsets_ = {.references = reserve(4 * dense_elements(rows_.references)),
              .deltas = reserve(4 * dense_elements(rows_.deltas)),
              .copy = reserve(numeric::bytes(task_.problem.dtype) * dense_elements(rows_.copy)),
              .map = reserve(map_bytes),
              .tally = reserve(tally_bytes),
              .query_sums = reserve(4 * dense_elements(rows_.cleared))};
}

void BackwardPlan::load() const {
  for_each_kernel(nullptr, nullptr, [](const runtime::Executable&, int, const kernels::ArgumentList&) {});
}

void BackwardPlan::launch(runtime::Stream stream) const {
  // Other threads wait for the scratch memory, and a kernel that fails to compile must leave nothing written.
  load();
  const auto work = [&](void* scratch) {
    for_each_kernel(scratch, device_->counters(stream),
                    [&](const runtime::Executable& kernel, int blocks, const kernels::ArgumentList& list) {
                      if (blocks > 0) kernel.launch(blocks, list, stream);
                    });
  };
  if (workspace_ != nullptr || scratch_bytes_ == 0) return work(workspace_);
  device_->with_scratch(scratch_bytes_, stream, std::cref(work));
}

void BackwardPlan::for_each_kernel(void* scratch, void* counters, const Launcher& launch) const {
  kernels::RowTermsOperands rows = rows_;
  rows.references.data = address_in(scratch, offsets_.references);
  rows.deltas.data = address_in(scratch, offsets_.deltas);
  rows.copy.data = address_in(scratch, offsets_.copy);
  rows.cleared.data = address_in(scratch, offsets_.query_sums);
  const kernels::Launch first = kernels::row_terms_launch(rows_problem_, rows);
  launch(device_->executable(key_of(rows_problem_), [&] { return kernels::row_terms_kernel(rows_problem_); }),
         first.blocks, first.arguments);

  kernels::AttentionOperands forward = task_.operands;
  forward.counters = counters;
  captured_.lend_to(forward);
  const kernels::SweepOperands operands{.d_out = copies_d_out_ ? rows.copy : rows.d_out,
                                        .references = rows.references,
                                        .deltas = rows.deltas,
                                        .query_sums = rows.cleared,
                                        .map = address_in(scratch, offsets_.map)};
  for (const PlannedSweep& planned : sweeps_)
    run_sweep(planned, forward, operands, address_in(scratch, offsets_.tally), launch);

  if (!d_sink_logits_) return;
  const DType logits = *task_.problem.sink_logits;
  const DType gradient = d_sink_logits_->dtype;
  const kernels::Launch last = kernels::sink_gradient_launch(rows, forward.sink_logits, argument_of(*d_sink_logits_));
  launch(device_->executable(runtime::Key("sink_gradient", logits, gradient),
                             [&] { return kernels::sink_gradient_kernel(logits, gradient, rows_problem_.warps); }),
         last.blocks, last.arguments);
}

void BackwardPlan::run_sweep(const PlannedSweep& planned, const kernels::AttentionOperands& forward,
                             kernels::SweepOperands operands, void* tally, const Launcher& launch) const {
  const kernels::Sweep& sweep = planned.sweep;
  operands.gradient = argument_of(planned.gradient);
  operands.d_v = argument_of(planned.d_v);
  if (sweep.shares_d_q())
    operands.query_sums = kernels::query_sums_argument(operands.query_sums.data, forward.q, sweep.transposes_shares());
  if (sweep.tallies()) operands.tally = {tally, element_count(planned.gradient)};
  const auto run_on_tally = [&](kernels::TallyStep step) {
    const DType dtype = planned.gradient.dtype;
    const kernels::Launch on_tally = kernels::tally_launch(operands.tally, planned.gradient.data);
    launch(device_->executable(runtime::Key("tally", step, dtype),
                               [&] { return kernels::tally_kernel(step, dtype, rows_problem_.warps); }),
           on_tally.blocks, on_tally.arguments);
  };

  if (sweep.gives == Gradient::array_peaks) run_on_tally(kernels::TallyStep::clear);
  const kernels::AttentionLaunch main = kernels::sweep_launch(sweep, forward, operands, device_->cores());
  if (sweep.needs_map()) {
    launch(device_->executable(key_of("sweep_map", sweep), [&] { return kernels::sweep_map_kernel(sweep); }),
           main.map_blocks, main.arguments);
  }
  launch(device_->executable(key_of("sweep", sweep), [&] { return kernels::sweep_kernel(sweep); }), main.blocks,
         main.arguments);
  if (sweep.gives == Gradient::array_sums) run_on_tally(kernels::TallyStep::read);
  if (sweep.shares_d_q()) read_query_sums(sweep, operands.query_sums, launch);
}

void BackwardPlan::read_query_sums(const kernels::Sweep& sweep, const ir::TensorArgument& sums,
                                   const Launcher& launch) const {
  const kernels::QuerySumsProblem problem{summed_d_q_->dtype, sweep.key_columns(), sweep.transposes_shares()};
  const kernels::Launch last = kernels::query_sums_launch(sums, argument_of(*summed_d_q_), task_.operands.scale);
  launch(device_->executable(runtime::Key("query_sums", problem.dtype, problem.width, problem.transposed),
                             [&] { return kernels::query_sums_kernel(problem); }),
         last.blocks, last.arguments);
}

void attention_backward(const BackwardCall& call, std::string_view amendment) {
  check_backward_call(call);
  runtime::Device& device = device_for(call.q.location, call.options.device);
  bool within_reach = true;
  const auto look = [&](std::string_view name, const Tensor& tensor) {
    within_reach &= is_within_reach(device, name, tensor);
  };
  for_each_saved(call, look);
  for_each_gradient(call.gradients, look);
  for_each_input(call.options, look);
  for_each_captured(call.options, look);
  if (!within_reach) return differentiate_through_copies(device, call, amendment);
  BackwardPlan(device, call, amendment).launch(call.options.stream);
}

}  // namespace warpkiln::api

void warpkiln::attention_backward(const Tensor& d_out, const Tensor& q, const Tensor& k, const Tensor& v,
                                  const Tensor& out, const Tensor& lse, const AttentionGradients& gradients,
                                  const AttentionOptions& options, const std::optional<Tensor>& d_lse) {
  api::attention_backward({d_out, q, k, v, out, lse, gradients, options, d_lse}, {});
}

std::int64_t warpkiln::backward_workspace_bytes(const Tensor& d_out, const Tensor& q, const Tensor& k, const Tensor& v,
                                                const Tensor& out, const Tensor& lse,
                                                const AttentionGradients& gradients, const AttentionOptions& options,
                                                const std::optional<Tensor>& d_lse) {
  api::BackwardCall call{d_out, q, k, v, out, lse, gradients, options, d_lse};
  call.options.workspace.reset();
  api::check_backward_call(call);
  return api::BackwardPlan(api::device_for(q.location, options.device), call).workspace_bytes();
}
