#pragma once

#include "cli/bench/cases.h"
#include "cli/bench/matmul_cases.h"
#include "cli/command.h"

namespace warpkiln::cli {

/// Cases of the benchmark by name, or one of the user's own.
class CaseFlags {
 public:
  void declare(Flags& flags);
  /// With none named, all if `all_by_default`, and else the shape of the flags.
  [[nodiscard]] std::vector<bench::Case> chosen(bool all_by_default) const;
  /// The matmul's, if the names are of its cases or `own` has a shape. Else none.
  [[nodiscard]] std::vector<bench::MatmulCase> chosen_matmuls(const bench::MatmulShapeFlags& own) const;

 private:
  [[nodiscard]] bool has_shape() const;
  [[nodiscard]] std::vector<bench::Case> known_cases() const;
  [[nodiscard]] bench::Case own_case() const;

  std::vector<std::string> patterns_;
  std::optional<std::string> cases_path_, dtype_, options_;
  std::optional<std::int64_t> batch_, seq_q_, seq_k_, heads_, kv_heads_, dim_, dim_v_;
  bool causal_ = false;
  bool ragged_ = false;
};

}  // namespace warpkiln::cli
