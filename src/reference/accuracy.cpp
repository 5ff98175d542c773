#include "reference/accuracy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>

#include "numeric/element.h"
#include "numeric/fp8.h"

namespace warpkiln::reference {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double error_of(double actual, double exact) {
  if (std::isfinite(actual) != std::isfinite(exact)) return infinity;
  return std::isfinite(exact) ? std::abs(actual - exact) : 0;
}

double largest_lse_error(std::span<const double> actual, std::span<const double> exact) {
  double largest = 0;
  for (std::size_t index = 0; index < actual.size(); ++index) {
    // Minus infinity means that the query saw nothing, so no other value may stand for it.
    if ((actual[index] == -infinity) != (exact[index] == -infinity)) return infinity;
    const double size = std::isfinite(exact[index]) ? std::max(1.0, std::abs(exact[index])) : 1;
    largest = std::max(largest, error_of(actual[index], exact[index]) / size);
  }
  return largest;
}

}  // namespace

double largest_error(std::span<const double> actual, std::span<const double> exact) {
  double largest = 0;
  for (std::size_t index = 0; index < exact.size(); ++index) {
    largest = std::max(largest, error_of(actual[index], exact[index]));
  }
  return largest;
}

double relative_error(std::span<const double> actual, std::span<const double> exact) {
  double error_squares = 0;
  double exact_squares = 0;
  for (std::size_t index = 0; index < exact.size(); ++index) {
    const double error = error_of(actual[index], exact[index]);
    error_squares += error * error;
    if (std::isfinite(exact[index])) exact_squares += exact[index] * exact[index];
  }
  return error_squares == 0 ? 0 : std::sqrt(error_squares / exact_squares);
}

std::string describe(const Accuracy& accuracy) {
  std::string text = fmt::format("largest {:.3g} (unfused {:.3g}), relative {:.3g}", accuracy.largest_error,
                                 accuracy.plain_error, accuracy.relative_error);
  if (accuracy.lse_error != 0) text += fmt::format(", lse {:.3g}", accuracy.lse_error);
  return text + (accuracy.within_bounds ? ": within bounds" : ": OUT OF BOUNDS");
}

Accuracy judge(std::span<const double> actual, std::span<const double> exact, std::span<const double> plain,
               const Allowance& allowance) {
  Accuracy accuracy{.largest_error = largest_error(actual, exact), .relative_error = relative_error(actual, exact)};
  double largest_output = 0;
  for (std::size_t index = 0; index < exact.size(); ++index) {
    if (std::isfinite(exact[index])) largest_output = std::max(largest_output, std::abs(exact[index]));
    // Where the unfused computation overflows it excuses nothing; else any output would pass.
    const double plain_error = error_of(plain[index], exact[index]);
    if (std::isfinite(plain_error)) accuracy.plain_error = std::max(accuracy.plain_error, plain_error);
  }
  accuracy.error_bound = allowance.times_plain * accuracy.plain_error +
                         std::max(numeric::unit_in_last_place(largest_output, allowance.inputs),
                                  numeric::unit_in_last_place(largest_output, allowance.result));
  // Large scores put f32's own bound beyond any f32 computation. The unfused one is the measure then, too.
  const bool meets_f32_bound = allowance.inputs == DType::f32 && accuracy.relative_error <= f32_relative_bound;
  accuracy.within_bounds = meets_f32_bound || accuracy.largest_error <= accuracy.error_bound;
  return accuracy;
}

Expected::Expected(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
                   std::vector<Query> queries, const Functions& functions)
    : dtype_(q.dtype),
      queries_(std::move(queries)),
      exact_(attention(q, k, v, options, queries_, functions)),
      plain_(plain_attention(q, k, v, options, queries_, functions)) {}

Accuracy Expected::compare(const Tensor& out, const AttentionOptions& options) const {
  const Rows actual = read_rows(out, options, queries_);
  Accuracy accuracy{.largest_error = largest_error(actual.out, exact_.out),
                    .relative_error = relative_error(actual.out, exact_.out),
                    .lse_error = largest_lse_error(actual.lse, exact_.lse)};

  if (numeric::is_fp8(dtype_)) {
    // An fp8 output brings a rounding of its own, as large as the bound.
    std::vector<double> rounded = exact_.out;
    for (double& value : rounded) value = numeric::round_to(value, numeric::is_fp8(out.dtype) ? out.dtype : DType::f64);
    accuracy.within_bounds = accuracy.relative_error <= fp8_relative_bound + relative_error(rounded, exact_.out) &&
                             accuracy.lse_error <= fp8_lse_bound;
    accuracy.plain_error = largest_error(plain_.out, exact_.out);
    return accuracy;
  }

  std::vector<double> plain = plain_.out;
  for (double& value : plain) value = numeric::round_to(value, out.dtype);
  Accuracy judged = judge(actual.out, exact_.out, plain, {dtype_, out.dtype});
  judged.lse_error = accuracy.lse_error;
  judged.within_bounds &= judged.lse_error <= lse_bound;
  return judged;
}

Accuracy check_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                         const AttentionOptions& options, const Functions& functions) {
  return Expected(q, k, v, options, all_queries(q, options), functions).compare(out, options);
}

}  // namespace warpkiln::reference
