// The steps of `warpkiln::attention_backward`, for tools and tests that choose a schedule or only compile.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "api/attention/backward_call.h"
#include "api/attention/operands.h"
#include "kernels/backward/row_terms.h"
#include "kernels/backward/sweep.h"
#include "runtime/device.h"

namespace warpkiln::api {

/// A call that lacks only its kernels' launches.
class BackwardPlan {
 public:
  /// The call has been checked, and `device` can reach its tensors. `amendment` names fields that replace those of
  /// each sweep's schedule. `captured`, unless empty, stands in for the arrays of `score_mod` and then of `mask_mod`.
  BackwardPlan(runtime::Device& device, const BackwardCall& call, std::string_view amendment = {},
               std::span<const Tensor> captured = {});

  [[nodiscard]] std::int64_t workspace_bytes() const { return workspace_for(scratch_bytes_); }
  [[nodiscard]] bool sweeps_once() const { return summed_d_q_.has_value(); }
  /// Compiles the kernels unless the device has them.
  void load() const;
  void launch(runtime::Stream stream) const;

 private:
  struct PlannedSweep {
    kernels::Sweep sweep;
    Tensor gradient{}, d_v{};  ///< The sweep writes one or both.
  };
  /// In bytes from the start of the scratch memory.
  struct Offsets {
    std::int64_t references = 0, deltas = 0, copy = 0, map = 0, tally = 0, query_sums = 0;
  };
  using Launcher = std::function<void(const runtime::Executable&, int blocks, const kernels::ArgumentList&)>;

  void plan_row_terms(const BackwardCall& call);
  void plan_sweeps(const BackwardCall& call);
  [[nodiscard]] bool should_sweep_once(const BackwardCall& call) const;
  void share_out_scratch();
  /// Goes through the kernels in order, and compiles those that the device lacks.
  void for_each_kernel(void* scratch, void* counters, const Launcher& launch) const;
  void run_sweep(const PlannedSweep& planned, const kernels::AttentionOperands& forward,
                 kernels::SweepOperands operands, void* tally, const Launcher& launch) const;
  void read_query_sums(const kernels::Sweep& sweep, const ir::TensorArgument& sums, const Launcher& launch) const;

  runtime::Device* device_;
  AttentionTask task_;
  kernels::RowTermsProblem rows_problem_;
  kernels::RowTermsOperands rows_;
  bool copies_d_out_ = false;
  std::vector<PlannedSweep> sweeps_;
  std::optional<Tensor> summed_d_q_;  ///< dQ, if strips of keys add to it.
  std::optional<Tensor> d_sink_logits_;
  CapturedArrays captured_;
  Offsets offsets_;
  std::int64_t scratch_bytes_ = 0;
  void* workspace_ = nullptr;
};

/// `warpkiln::attention_backward` with amended schedules.
void attention_backward(const BackwardCall& call, std::string_view amendment);

}  // namespace warpkiln::api
