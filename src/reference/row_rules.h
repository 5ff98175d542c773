// What the options mean for one query.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "reference/attention.h"

namespace warpkiln::reference {

/// Elements of tensors that broadcast as NumPy's do: indices line up with the last axes, and a size of 1 serves all.
double real_at(const Tensor& tensor, std::initializer_list<std::int64_t> indices);
std::int64_t integer_at(const Tensor& tensor, std::int64_t index);

/// Rounds the result of a step to the type that holds it.
struct Rounding {
  DType dtype = DType::f64;

  double operator()(double value) const;
};

class RowRules {
 public:
  /// The lengths are those of the query's own sequence.
  RowRules(const AttentionOptions& options, const Functions& functions, Query query, std::int64_t seq_q,
           std::int64_t seq_k);

  [[nodiscard]] bool sees(std::int64_t key) const;
  /// How many keys `causal`, `window` and `sink_tokens` leave.
  [[nodiscard]] std::int64_t in_window() const;
  /// From a scaled product to the score that the softmax takes.
  [[nodiscard]] double adjust(double score, std::int64_t key, const Rounding& keep) const;
  /// Minus infinity if there is none.
  [[nodiscard]] double sink_logit() const;
  [[nodiscard]] double dropout_factor(std::int64_t key) const;

 private:
  const AttentionOptions& options_;
  const Functions& functions_;
  Query query_;
  double position_ = 0;
  std::int64_t begin_ = 0;  ///< Of the window, among the keys.
  std::int64_t end_ = 0;
  std::uint32_t dropout_origin_ = 0;
  std::uint32_t dropout_step_ = 0;
};

}  // namespace warpkiln::reference
