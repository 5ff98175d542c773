// The scaled matmul: out = x_scale (x W^T) + bias, for W in mxfp4. A call is one launch, or with a split contraction or
// a survey of the scales a few.
#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>

#include "ir/argument.h"
#include "ir/ir.h"
#include "kernels/argument_list.h"
#include "numeric/fp8.h"
#include "target/target.h"

namespace warpkiln::kernels {

/// What is compiled in. No length is.
struct MatmulProblem {
  DType x_dtype = DType::e4m3;
  DType out_dtype = DType::bf16;
  std::optional<DType> x_scales{}, bias{}, group_offsets{};
  /// Whether the rows of x and of the weights are contiguous, and start at multiples of 16 bytes.
  bool aligned = true;
  bool out_aligned = true;
  /// 16 if the same holds of the scales, else 1 if their rows are contiguous, else 0.
  int scale_alignment = 16;

  [[nodiscard]] bool is_fp8() const { return numeric::is_fp8(x_dtype); }
};

/// How the work is cut up. docs/matmul.md explains each field.
struct MatmulSchedule {
  int tokens = 16;
  int outputs = 64;
  int contraction = 128;
  int steps = 1;
  int pieces = 1;
  int splits = 1;
  int warps = 4;
  int producer_warps = 0;
  int resident_blocks = 1;
  int depth = 2;
  int scale_depth = 0;
  int head_start = 0;
  bool stream_weights = false;
  bool fold = false;
  bool overlap = false;
  bool ping_pong = false;
  bool survey = false;
  bool widen_first = false;
  bool staged_output = false;
  bool release_in_pauses = false;
  bool halve_last_wave = false;

  /// How much of the contraction one trip of the loop covers.
  [[nodiscard]] int trip() const { return contraction * steps; }
  /// Whether a trip's scales are whole multiples of 16 bytes in each row, as a ring needs them.
  [[nodiscard]] bool trip_suits_a_ring() const { return trip() % (16 * ir::scale_block) == 0; }
  /// The second round's steps are short, so that it needs no more registers than the first.
  [[nodiscard]] int second_contraction() const { return std::gcd(contraction, tokens <= 32 ? 128 : 32); }
  /// After a survey the weights leave their slot a step before x does.
  [[nodiscard]] int weight_depth() const { return survey && depth > 1 ? depth - 1 : depth; }
};

struct MatmulLengths {
  std::int64_t m = 1, n = 1, k = 1;
  std::int64_t experts = 1;
};

struct MatmulChoice {
  MatmulSchedule schedule;
  std::string_view reason;
};

/// `cores` is the number of multiprocessors, or of CPU threads.
MatmulChoice choose_schedule(const MatmulProblem& problem, const target::Target& target, const MatmulLengths& lengths,
                             int cores);
/// Of the widened loop for many tokens, which takes any scales.
MatmulSchedule widened_schedule(const MatmulProblem& problem, const target::Target& target);
std::string describe(const MatmulSchedule& schedule);
/// Replaces the fields that `text` names, as in "tokens=32 fold=0".
MatmulSchedule amend(MatmulSchedule schedule, std::string_view text);

/// One of a call's kernels.
struct MatmulProgram {
  enum class Part : std::uint8_t { survey, widen, multiply, merge };
  /// What the survey must have found for the kernel to do anything.
  enum class Needs : std::uint8_t { nothing, narrow_scales, wide_scales };

  Part part = Part::multiply;
  MatmulProblem problem;
  MatmulSchedule schedule;
  Needs needs = Needs::nothing;
};

ir::Kernel matmul_kernel(const MatmulProgram& program);

/// What changes from call to call. What the problem does not have is ignored.
struct MatmulOperands {
  ir::TensorArgument x;              ///< [M, K]
  ir::TensorArgument weights;        ///< [experts, N, K / 2]
  ir::TensorArgument scales;         ///< [experts, N, K / 32]
  ir::TensorArgument out;            ///< [M, N]
  ir::TensorArgument x_scales;       ///< [1, M]
  ir::TensorArgument bias;           ///< [experts, N, 1]
  ir::TensorArgument group_offsets;  ///< [experts + 1]
  double x_scale = 1;
  void* scratch{};  ///< `matmul_scratch_bytes` on the device, at a multiple of 16, with any contents.

  [[nodiscard]] MatmulLengths lengths() const { return {x.sizes[0], weights.sizes[1], x.sizes[1], weights.sizes[0]}; }
};

inline constexpr int matmul_counters = 2;

std::int64_t matmul_scratch_bytes(const MatmulProblem& problem, const MatmulSchedule& schedule,
                                  const MatmulLengths& lengths);

struct MatmulLaunch {
  MatmulProgram program;
  int blocks = 0;

  /// `counters` are `matmul_counters` i32 zeros on the device. The kernel leaves them zero.
  [[nodiscard]] ArgumentList arguments(const MatmulOperands& operands, void* counters) const;
};

/// Calls `visit` on each launch of a call, in order. The output must not be empty.
void for_each_launch(const MatmulProblem& problem, const MatmulSchedule& schedule, const target::Target& target,
                     const MatmulLengths& lengths, int cores, const std::function<void(const MatmulLaunch&)>& visit);

}  // namespace warpkiln::kernels
