#include "api/matmul/matmul.h"

#include <functional>
#include <optional>

#include "api/matmul/checks.h"
#include "api/placement.h"
#include "api/strided_copy.h"
#include "api/tensor_checks.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

static_assert(kernels::matmul_counters <= runtime::counter_count);

/// Whether [..., K/32, 16] can be seen as [..., K/2].
bool has_even_rows(const Tensor& weights, const Tensor& scales) {
  if (weights.rank == scales.rank || is_empty(weights)) return true;
  const int blocks = scales.rank - 1;
  return weights.shape[blocks] == 1 ||
         weights.strides[blocks] == weights.shape[blocks + 1] * weights.strides[blocks + 1];
}

/// As [experts, N, K/2].
Tensor rows_of_bytes(Tensor weights, const Tensor& scales) {
  if (weights.rank > scales.rank) {
    const int last = --weights.rank - 1;
    weights.shape[last] *= weights.shape[last + 1];
    weights.strides[last] = weights.strides[last + 1];
  }
  return with_rank(weights, 3);
}

/// A step of 0 along the axis if the tensor lacks it or has one element there.
std::int64_t step_along(const Tensor& tensor, int axis) {
  return axis >= 0 && tensor.shape[axis] > 1 ? tensor.strides[axis] : 0;
}

/// The bindings name every field, so that none can be overlooked.
runtime::Key matmul_key(const kernels::MatmulProgram& program) {
  const auto& [part, problem, schedule, needs] = program;
  const auto& [x_dtype, out_dtype, x_scales, bias, group_offsets, aligned, out_aligned, scale_alignment] = problem;
  const auto& [tokens, outputs, contraction, steps, pieces, splits, warps, producer_warps, resident_blocks, depth,
               scale_depth, head_start, stream_weights, fold, overlap, ping_pong, survey, widen_first, staged_output,
               release_in_pauses, halve_last_wave] = schedule;
  return runtime::Key("matmul", part, needs, x_dtype, out_dtype, x_scales, bias, group_offsets, aligned, out_aligned,
                      scale_alignment, tokens, outputs, contraction, steps, pieces, splits, warps, producer_warps,
                      resident_blocks, depth, scale_depth, head_start, stream_weights, fold, overlap, ping_pong, survey,
                      widen_first, staged_output, release_in_pauses, halve_last_wave);
}

void multiply_through_copies(runtime::Device& device, const Tensor& x, const Tensor& weights, const Tensor& scales,
                             const Tensor& out, MatmulOptions options, std::string_view amendment) {
  Stage stage(device, options.stream);
  for_each_matmul_input(options, [&](std::string_view /*name*/, Tensor& tensor) { tensor = stage.input(tensor); });
  if (x.location != location_of(device)) options.workspace.reset();
  const Tensor bytes = has_even_rows(weights, scales) ? stage.input(weights) : stage.dense_input(weights);
  MatmulPlan(device, task_of(stage.input(x), bytes, stage.input(scales), stage.output(out), options), amendment)
      .launch(options.stream);
  stage.finish();
}

}  // namespace

MatmulTask task_of(const Tensor& x, const Tensor& weights, const Tensor& scales, const Tensor& out,
                   const MatmulOptions& options) {
  const Tensor bytes = rows_of_bytes(weights, scales);
  const Tensor powers = with_rank(scales, 3);
  MatmulTask task{
      .problem = {.x_dtype = x.dtype,
                  .out_dtype = out.dtype,
                  .aligned = has_aligned_rows(x) && has_aligned_rows(bytes),
                  .out_aligned = has_aligned_rows(out),
                  .scale_alignment = has_aligned_rows(powers) ? 16 : (powers.strides[2] == 1 ? 1 : 0)},
      .operands = {
          .x = argument_of(x), .weights = argument_of(bytes), .scales = argument_of(powers), .out = argument_of(out)}};
  task.workspace = options.workspace;
  if (const Tensor* each = std::get_if<Tensor>(&options.x_scale)) {
    task.problem.x_scales = each->dtype;
    task.operands.x_scales = {each->data, {1, x.shape[0]}, {0, step_along(*each, each->rank - 1)}};
  } else {
    task.operands.x_scale = std::get<double>(options.x_scale);
  }
  if (const auto& bias = options.bias) {
    task.problem.bias = bias->dtype;
    task.operands.bias = {bias->data,
                          {bytes.shape[0], bytes.shape[1], 1},
                          {step_along(*bias, bias->rank - 2), step_along(*bias, bias->rank - 1), 1}};
  }
  if (options.group_offsets) {
    task.problem.group_offsets = options.group_offsets->dtype;
    task.operands.group_offsets = argument_of(*options.group_offsets);
  }
  return task;
}

MatmulPlan::MatmulPlan(runtime::Device& device, const MatmulTask& task, std::string_view amendment)
    : device_(&device),
      task_(task),
      schedule_(kernels::amend(
          kernels::choose_schedule(task.problem, device.target(), task.operands.lengths(), device.cores()).schedule,
          amendment)) {}

std::int64_t MatmulPlan::scratch_bytes() const {
  return kernels::matmul_scratch_bytes(task_.problem, schedule_, task_.operands.lengths());
}

std::int64_t MatmulPlan::workspace_bytes() const { return workspace_for(scratch_bytes()); }

const runtime::Executable& MatmulPlan::executable(const kernels::MatmulProgram& program) const {
  return device_->executable(matmul_key(program), [&] { return kernels::matmul_kernel(program); });
}

template <typename Visit>
void MatmulPlan::for_each_launch(const Visit& visit) const {
  kernels::for_each_launch(task_.problem, schedule_, device_->target(), task_.operands.lengths(), device_->cores(),
                           std::cref(visit));
}

void MatmulPlan::load() const {
  for_each_launch([&](const kernels::MatmulLaunch& launch) { static_cast<void>(executable(launch.program)); });
}

void MatmulPlan::launch(runtime::Stream stream) const {
  const auto launch_with = [&](void* scratch) {
    kernels::MatmulOperands operands = task_.operands;
    operands.scratch = scratch;
    for_each_launch([&](const kernels::MatmulLaunch& launch) {
      const runtime::Executable& kernel = executable(launch.program);
      kernel.launch(launch.blocks, launch.arguments(operands, device_->counters(stream)), stream);
    });
  };
  const std::int64_t bytes = scratch_bytes();
  if (bytes == 0) return launch_with(nullptr);
  if (task_.workspace) return launch_with(scratch_in(*task_.workspace, bytes, "matmul_workspace_bytes"));
  load();  // Other threads wait for the scratch memory, so nothing is compiled while it is held.
  device_->with_scratch(bytes, stream, std::cref(launch_with));
}

void scaled_matmul(const Tensor& x, const Tensor& weights, const Tensor& scales, const Tensor& out,
                   const MatmulOptions& options, std::string_view amendment) {
  check_matmul_arguments(x, weights, scales, out, options);
  runtime::Device& device = device_for(x.location, options.device);
  if (is_empty(out)) return;
  bool as_they_are = has_even_rows(weights, scales);
  require(as_they_are || weights.location.memory == Memory::host,
          "weights is on a GPU and so must have evenly spaced bytes in each row, but its blocks lie {} apart and their "
          "bytes {}; make it contiguous",
          weights.strides[scales.rank - 1], weights.strides[scales.rank]);
  const auto look = [&](std::string_view name, const Tensor& tensor) {
    as_they_are &= is_within_reach(device, name, tensor);
  };
  look("x", x);
  look("out", out);
  for_each_matmul_input(options, look);
  if (!as_they_are) return multiply_through_copies(device, x, weights, scales, out, options, amendment);
  MatmulPlan(device, task_of(x, weights, scales, out, options), amendment).launch(options.stream);
}

}  // namespace warpkiln::api

void warpkiln::scaled_matmul(const Tensor& x, const Tensor& weights, const Tensor& scales, const Tensor& out,
                             const MatmulOptions& options) {
  api::scaled_matmul(x, weights, scales, out, options, {});
}

std::int64_t warpkiln::matmul_workspace_bytes(const Tensor& x, const Tensor& weights, const Tensor& scales,
                                              const Tensor& out, const MatmulOptions& options) {
  api::check_matmul_arguments(x, weights, scales, out, options);
  runtime::Device& device = api::device_for(x.location, options.device);
  if (api::is_empty(out)) return 0;
  return api::MatmulPlan(device, api::task_of(x, weights, scales, out, options)).workspace_bytes();
}
