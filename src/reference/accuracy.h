#pragma once

#include <span>
#include <string>
#include <vector>

#include "reference/attention.h"

namespace warpkiln::reference {

// In both measures, a value that is not finite is right where the exact one is not finite either, and infinitely wrong
// elsewhere.
double largest_error(std::span<const double> actual, std::span<const double> exact);
/// In the 2-norm.
double relative_error(std::span<const double> actual, std::span<const double> exact);

/// The bound of f32 on unit normal inputs.
inline constexpr double f32_relative_bound = 1e-5;
/// The bound of fp8 on unit normal inputs.
inline constexpr double fp8_relative_bound = 0.03;
/// The bound of an LSE, relative to its size or to 1, whichever is larger.
inline constexpr double lse_bound = 1e-4;
/// The same for fp8, whose scores Hopper sums in 14 bits.
inline constexpr double fp8_lse_bound = 4e-3;

/// How far a result is from fp64.
struct Accuracy {
  double largest_error = 0;
  double relative_error = 0;
  double plain_error = 0;  ///< The largest error of the unfused computation.
  double error_bound =
      0;  ///< Twice that, or thrice for a gradient, and one unit in the last place of the largest output.
  double lse_error = 0;  ///< Measured as `lse_bound` is.
  bool within_bounds = true;
};

/// One line for people to read.
std::string describe(const Accuracy& accuracy);

/// What sets the bound of f32, f16 and bf16 results.
struct Allowance {
  DType inputs, result;
  double times_plain = 2;
};

/// `plain` is the unfused computation's result, in the result's type.
Accuracy judge(std::span<const double> actual, std::span<const double> exact, std::span<const double> plain,
               const Allowance& allowance);

/// The right results of some queries, kept so that many outputs can be held against them.
class Expected {
 public:
  Expected(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
           std::vector<Query> queries, const Functions& functions = {});

  /// `out`, and `options.lse` if there is one, are on the host.
  [[nodiscard]] Accuracy compare(const Tensor& out, const AttentionOptions& options) const;

 private:
  DType dtype_;
  std::vector<Query> queries_;
  Rows exact_;
  Rows plain_;
};

/// Checks every query.
Accuracy check_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                         const AttentionOptions& options, const Functions& functions = {});

}  // namespace warpkiln::reference
