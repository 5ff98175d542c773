// The definition of the scaled matmul, as loops that share nothing with the kernels. Tensors are on the host, and have
// been checked.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "warpkiln/matmul.h"

namespace warpkiln::reference {

/// An element of the output.
struct Entry {
  std::int64_t row = 0;
  std::int64_t column = 0;
};

/// All entries if there are at most `count`. Else that many, always the same, the four corners among them.
std::vector<Entry> sample_entries(const Tensor& out, std::int64_t count);

/// In fp64.
std::vector<double> scaled_matmul(const Tensor& x, const Tensor& weights, const Tensor& scales,
                                  const MatmulOptions& options, std::span<const Entry> entries);

std::vector<double> read_entries(const Tensor& out, std::span<const Entry> entries);

/// Of the relative error in the 2-norm, with an f32 output.
inline constexpr double matmul_relative_bound = 1e-3;

struct MatmulAccuracy {
  double relative_error = 0;
  double bound = 0;  ///< `matmul_relative_bound`, plus the error of rounding the exact results to the output's type.

  [[nodiscard]] bool within_bound() const { return relative_error <= bound; }
};

/// `exact` is what `scaled_matmul` gave for the entries.
MatmulAccuracy compare(const Tensor& out, std::span<const Entry> entries, std::span<const double> exact);

}  // namespace warpkiln::reference
