// The steps of `warpkiln::attention`, for tools and tests that choose a schedule or only compile.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "api/attention/operands.h"
#include "runtime/device.h"
#include "warpkiln/attention.h"

namespace warpkiln::api {

/// A call that lacks only its kernels' launches.
class AttentionPlan {
 public:
  /// The arguments have been checked, `device` can reach them, and `out` is not empty. `amendment` names fields that
  /// replace those of the chosen schedule, as `kernels::amend` takes them. `captured`, unless empty, stands in for the
  /// arrays of `score_mod` and then of `mask_mod`.
  AttentionPlan(runtime::Device& device, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                const AttentionOptions& options, std::string_view amendment = {},
                std::span<const Tensor> captured = {});

  [[nodiscard]] const AttentionTask& task() const { return task_; }
  [[nodiscard]] const kernels::AttentionProblem& problem() const { return task_.problem; }
  [[nodiscard]] const kernels::AttentionSchedule& schedule() const { return schedule_; }
  [[nodiscard]] std::int64_t workspace_bytes() const;

  /// Compiles the kernels unless the device has them.
  void load() const;
  void launch(runtime::Stream stream) const;

 private:
  [[nodiscard]] const runtime::Executable& main_kernel() const;
  [[nodiscard]] const runtime::Executable& map_kernel() const;
  [[nodiscard]] const runtime::Executable& merge_kernel() const;
  [[nodiscard]] std::int64_t scratch_bytes() const;
  void launch_with(void* scratch, runtime::Stream stream) const;

  runtime::Device* device_;
  AttentionTask task_;
  kernels::AttentionSchedule schedule_;
  CapturedArrays captured_;
  void* workspace_ = nullptr;
};

/// `warpkiln::attention` with an amended schedule.
void attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out, const AttentionOptions& options,
               std::string_view amendment);

/// `warpkiln::attention` for a caller that has an allocator. If the work needs a workspace on a GPU with streams and
/// has none, this does nothing and returns its size. Otherwise it returns 0.
std::int64_t attention_unless_lacking(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                                      const AttentionOptions& options);

}  // namespace warpkiln::api
