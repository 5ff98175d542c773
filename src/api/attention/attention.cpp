#include "api/attention/attention.h"

#include <cstdint>
#include <functional>

#include "api/attention/checks.h"
#include "api/attention/keys.h"
#include "api/attention/tuning.h"
#include "api/placement.h"
#include "api/strided_copy.h"
#include "api/tensor_checks.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::api {
namespace {

static_assert(kernels::attention_counters <= runtime::counter_count);

bool all_within_reach(const runtime::Device& device, const Tensor& q, const Tensor& k, const Tensor& v,
                      const Tensor& out, const AttentionOptions& options) {
  bool all = true;
  const auto look = [&](std::string_view name, const Tensor& tensor) { all &= is_within_reach(device, name, tensor); };
  look("q", q);
  look("k", k);
  look("v", v);
  look("out", out);
  if (options.lse) look("lse", *options.lse);
  for_each_input(options, look);
  for_each_captured(options, look);
  return all;
}

void attend_through_copies(runtime::Device& device, const Tensor& q, const Tensor& k, const Tensor& v,
                           const Tensor& out, AttentionOptions options, std::string_view amendment) {
  Stage stage(device, options.stream);
  const std::vector<Tensor> captured = stage_options(stage, options);
  if (options.lse) options.lse = stage.output(*options.lse);
  if (q.location != location_of(device)) options.workspace.reset();
  AttentionPlan(device, stage.input(q), stage.input(k), stage.input(v), stage.output(out), options, amendment, captured)
      .launch(options.stream);
  stage.finish();
}

/// If it `asks` and needs a workspace, it only returns the size.
std::int64_t attend_or_ask(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                           const AttentionOptions& options, std::string_view amendment, bool asks) {
  check_attention_arguments(q, k, v, out, options);
  runtime::Device& device = device_for(q.location, options.device);
  if (is_empty(out)) return 0;
  if (!all_within_reach(device, q, k, v, out, options)) {
    attend_through_copies(device, q, k, v, out, options, amendment);
    return 0;
  }
  const AttentionPlan plan(device, q, k, v, out, options, amendment);
  const std::int64_t lacking = asks ? plan.workspace_bytes() : 0;
  if (lacking == 0) plan.launch(options.stream);
  return lacking;
}

}  // namespace

AttentionPlan::AttentionPlan(runtime::Device& device, const Tensor& q, const Tensor& k, const Tensor& v,
                             const Tensor& out, const AttentionOptions& options, std::string_view amendment,
                             std::span<const Tensor> captured)
    : device_(&device),
      task_(task_of(q, k, v, out, options)),
      schedule_(schedule_for(task_, device).schedule),
      captured_(options, captured) {
  if (!amendment.empty()) schedule_ = kernels::amend(schedule_, amendment);
  require(
      task_.grid.group % schedule_.packed_heads == 0 && schedule_.packed_heads <= schedule_.queries,
      "schedule's packed_heads must divide the {} query heads of a KV head and be at most its queries, {}, but is {}",
      task_.grid.group, schedule_.queries, schedule_.packed_heads);
  if (schedule_.split_keys) {
    task_.operands.split =
        kernels::split_for(problem(), schedule_, device.target(), task_.seq_q, grid_on(task_, device));
  }
  if (options.workspace) workspace_ = scratch_in(*options.workspace, scratch_bytes(), "workspace_bytes");
}

std::int64_t AttentionPlan::scratch_bytes() const {
  return kernels::attention_scratch_bytes(task_.problem, schedule_, task_.operands);
}

std::int64_t AttentionPlan::workspace_bytes() const { return workspace_for(scratch_bytes()); }

const runtime::Executable& AttentionPlan::main_kernel() const {
  return device_->executable(key_of("attention", problem(), schedule_),
                             [&] { return kernels::attention_kernel(problem(), schedule_); });
}

const runtime::Executable& AttentionPlan::map_kernel() const {
  return device_->executable(key_of("block_map", problem(), schedule_),
                             [&] { return kernels::block_map_kernel(problem(), schedule_); });
}

const runtime::Executable& AttentionPlan::merge_kernel() const {
  return device_->executable(key_of("merge_parts", problem(), schedule_),
                             [&] { return kernels::merge_parts_kernel(problem(), schedule_); });
}

void AttentionPlan::load() const {
  static_cast<void>(main_kernel());
  if (problem().needs_block_map()) static_cast<void>(map_kernel());
  if (task_.operands.split.parts > 1) static_cast<void>(merge_kernel());
}

void AttentionPlan::launch(runtime::Stream stream) const {
  const std::int64_t bytes = workspace_ == nullptr ? scratch_bytes() : 0;
  if (bytes == 0) return launch_with(workspace_, stream);
  load();  // Other threads wait for the scratch memory, so nothing is compiled while it is held.
  const auto work = [&](void* scratch) { launch_with(scratch, stream); };
  device_->with_scratch(bytes, stream, std::cref(work));
}

void AttentionPlan::launch_with(void* scratch, runtime::Stream stream) const {
  const runtime::Executable& executable = main_kernel();
  kernels::AttentionOperands operands = task_.operands;
  operands.counters = device_->counters(stream);
  operands.scratch = scratch;
  captured_.lend_to(operands);
  const kernels::AttentionLaunch launch = kernels::attention_launch(problem(), schedule_, operands, device_->cores());
  if (problem().needs_block_map()) map_kernel().launch(launch.map_blocks, launch.arguments, stream);
  executable.launch(launch.blocks, launch.arguments, stream);
  if (launch.merge_blocks > 0) merge_kernel().launch(launch.merge_blocks, launch.arguments, stream);
}

void attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out, const AttentionOptions& options,
               std::string_view amendment) {
  attend_or_ask(q, k, v, out, options, amendment, false);
}

std::int64_t attention_unless_lacking(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                                      const AttentionOptions& options) {
  const bool has_streams = q.location.memory == Memory::cuda || q.location.memory == Memory::hip;
  return attend_or_ask(q, k, v, out, options, {}, has_streams && !options.workspace);
}

}  // namespace warpkiln::api

void warpkiln::attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                         const AttentionOptions& options) {
  api::attention(q, k, v, out, options, {});
}

std::int64_t warpkiln::workspace_bytes(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                                       const AttentionOptions& options) {
  AttentionOptions bare = options;
  bare.workspace.reset();
  api::check_attention_arguments(q, k, v, out, bare);
  runtime::Device& device = api::device_for(q.location, options.device);
  return api::is_empty(out) ? 0 : api::AttentionPlan(device, q, k, v, out, bare).workspace_bytes();
}
