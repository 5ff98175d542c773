// The steps of `warpkiln::attention`, for tools and tests that choose a schedule or only compile.
#pragma once

#include <string_view>

#include "kernels/attention.h"
#include "runtime/device.h"
#include "warpkiln/attention.h"

namespace warpkiln::api {

/// The first query's position, clamped: an offset further out hides or shows just the same keys, and would overflow a
/// kernel's 32 bits.
std::int64_t diagonal_of(const AttentionOptions& options, std::int64_t seq_q, std::int64_t seq_k);

/// A call that lacks only its kernel's launch.
class AttentionPlan {
 public:
  /// The arguments have been checked, `device` can reach them, and `out` is not empty. `amendment` names fields that
  /// replace those of the chosen schedule, as `kernels::amend` takes them.
  AttentionPlan(runtime::Device& device, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                const AttentionOptions& options, std::string_view amendment = {});

  [[nodiscard]] const kernels::AttentionProblem& problem() const { return problem_; }
  [[nodiscard]] const kernels::AttentionSchedule& schedule() const { return schedule_; }

  /// Compiles the kernel unless the device has it.
  const runtime::Executable& load() const;
  void launch(runtime::Stream stream) const;

 private:
  runtime::Device* device_;
  kernels::AttentionOperands operands_;
  kernels::AttentionProblem problem_;
  kernels::AttentionSchedule schedule_;
};

/// `warpkiln::attention` with an amended schedule.
void attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out, const AttentionOptions& options,
               std::string_view amendment);

}  // namespace warpkiln::api
