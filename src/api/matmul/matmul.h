// The steps of `warpkiln::scaled_matmul`, for tools and tests that choose a schedule or only compile.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/matmul/matmul.h"
#include "runtime/device.h"
#include "warpkiln/matmul.h"

namespace warpkiln::api {

struct MatmulTask {
  kernels::MatmulProblem problem;
  kernels::MatmulOperands operands;  ///< Without scratch.
  std::optional<Tensor> workspace{};
};

/// Of checked arguments. Reads no tensor's data.
MatmulTask task_of(const Tensor& x, const Tensor& weights, const Tensor& scales, const Tensor& out,
                   const MatmulOptions& options);

/// A call that lacks only its kernels' launches.
class MatmulPlan {
 public:
  /// `device` can reach the task's tensors, and the output is not empty. `amendment` names fields that replace those of
  /// the chosen schedule.
  MatmulPlan(runtime::Device& device, const MatmulTask& task, std::string_view amendment = {});

  [[nodiscard]] const kernels::MatmulSchedule& schedule() const { return schedule_; }
  [[nodiscard]] std::int64_t workspace_bytes() const;

  /// Compiles the kernels unless the device has them.
  void load() const;
  void launch(runtime::Stream stream) const;

 private:
  [[nodiscard]] std::int64_t scratch_bytes() const;
  [[nodiscard]] const runtime::Executable& executable(const kernels::MatmulProgram& program) const;
  template <typename Visit>
  void for_each_launch(const Visit& visit) const;

  runtime::Device* device_;
  MatmulTask task_;
  kernels::MatmulSchedule schedule_;
};

/// `warpkiln::scaled_matmul` with an amended schedule.
void scaled_matmul(const Tensor& x, const Tensor& weights, const Tensor& scales, const Tensor& out,
                   const MatmulOptions& options, std::string_view amendment);

}  // namespace warpkiln::api
