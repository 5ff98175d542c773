// What the verifier's files share: verify.cpp checks types and scopes, and the other two each op's own rules.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.h"
#include "support/integers.h"

namespace warpkiln::ir {

/// Thrown at the first broken rule, and caught by `verify`.
struct BrokenRule {
  std::string rule;
};

/// Messages are plain text, so that a sound kernel costs no formatting. The report adds the op and its types.
inline void expect(bool holds, const char* rule) {
  if (!holds) throw BrokenRule{rule};
}

inline constexpr std::int64_t max_count = std::numeric_limits<int>::max();

int expect_count(const Attributes& attributes, std::string_view name, std::int64_t least, std::int64_t most);
void expect_optional_count(const Attributes& attributes, std::string_view name, std::int64_t least, std::int64_t most);

/// An op whose operands are in scope, and whose values all have sound types.
struct CheckedOp {
  const Kernel& kernel;
  const Op& op;
  const std::vector<const Op*>& definitions;
  bool is_outermost;
  bool in_one_thread;  ///< Inside `once` or `post`.

  [[nodiscard]] int operand_count() const { return length(op.operands); }
  [[nodiscard]] const Type& operand(int index) const { return kernel.type(op.operands[index]); }
  [[nodiscard]] const Type& result(int index = 0) const { return kernel.type(op.results[index]); }

  void expect_counts(int operands, int results, int regions = 0) const;
  /// An op with nothing in or out.
  void expect_bare() const { expect_counts(0, 0); }
  void expect_scalar(int index, DType element) const;
  void expect_scalar_result(DType element) const;
  /// An i32 or i64.
  void expect_index(int index) const;
  void expect_kind(int index, Kind kind) const;
  [[nodiscard]] const std::string& text(std::string_view name) const;
  [[nodiscard]] const Integers& integers(std::string_view name) const;
};

/// Returns the name of the op that a reduction combines with.
const std::string& expect_combine(const CheckedOp& checked);

/// The rules of an op that Tile IR or Async IR has.
void check_tile_op(const CheckedOp& checked);
/// The rules of an op that only Lane IR has.
void check_lane_op(const CheckedOp& checked);

}  // namespace warpkiln::ir
