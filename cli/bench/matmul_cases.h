#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "warpkiln/matmul.h"

namespace warpkiln::bench {

/// The arguments of one matmul.
struct MatmulCall {
  Tensor x, weights, scales, out;
  MatmulOptions options;
};

/// A row of bench/matmul.csv.
struct MatmulCase {
  std::string name;
  std::int64_t m = 0, n = 0, k = 0;
  DType dtype = DType::e4m3;
  DType out_dtype = DType::bf16;
  std::int64_t experts = 0;  ///< That share out the rows evenly. With 0 there are no `group_offsets`.
  std::int64_t least_scale = 120, greatest_scale = 125;
  bool bias = false;
  bool x_scale = false;  ///< One for each row.

  /// Takes words like "experts=32 least_scale=100 greatest_scale=140 out=f32 bias x_scale".
  void add_options(std::string_view words);
  /// Dense tensors with no data. Throws `ArgumentError` if no call could have them.
  [[nodiscard]] MatmulCall call() const;
};

std::string describe(const MatmulCase& shape);

/// The built-in cases that the patterns name: "matmul", or "matmul/name" with the shell's wildcards.
std::vector<MatmulCase> select_matmul_cases(const std::vector<std::string>& patterns);

/// A shape of the user's own.
class MatmulShapeFlags {
 public:
  void declare(cli::Flags& flags);
  [[nodiscard]] bool any_given() const { return m_ || n_ || k_ || experts_; }
  [[nodiscard]] MatmulCase shape() const;

 private:
  std::optional<std::int64_t> m_, n_, k_, experts_;
};

}  // namespace warpkiln::bench
