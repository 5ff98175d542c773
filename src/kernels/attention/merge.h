// Attention over several sets of keys, from its result over each.
#pragma once

#include <limits>

#include "kernels/argument_list.h"
#include "lang/kernel.h"

namespace warpkiln::kernels {

/// The top of a row that has seen nothing.
inline constexpr double unseen = -std::numeric_limits<double>::infinity();

/// The mean of the parts, weighted by their softmaxes' denominators.
class Merge {
 public:
  /// The denominator of a row is mass x exp(top). An LSE alone would lose the mass beside a huge top. A row whose top
  /// is -inf has seen nothing, and counts for nothing whatever it holds.
  struct Part {
    lang::Value out, top, mass;
  };

  Merge(int rows, int columns);

  void add(const Part& part);
  /// Merges all rows into one.
  void fold();
  [[nodiscard]] lang::Value out() const;
  [[nodiscard]] lang::Value log_sum_exp() const;

 private:
  lang::Value sum_, top_, mass_;
};

/// Merges two results. Its tensors are [batch, heads, length, dim], where an LSE has a dim of 1.
struct MergeProblem {
  DType first_dtype, second_dtype, out_dtype;
  int dim;
};

ir::Kernel merge_kernel(const MergeProblem& problem);

struct MergeOperands {
  ir::TensorArgument first, first_lse, second, second_lse, out, lse;
};

Launch merge_launch(const MergeProblem& problem, const MergeOperands& operands);

}  // namespace warpkiln::kernels
