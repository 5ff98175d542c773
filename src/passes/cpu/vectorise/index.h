#pragma once

#include <cstdint>

#include "ir/builder.h"

namespace warpkiln::passes::cpu {

/// A 64-bit integer in the program being built. Its operators append ops, except for the part that is known already.
class Index {
 public:
  Index(std::int64_t known) : known_(known) {}  // NOLINT(google-explicit-constructor): numbers are indices.
  /// From an integer scalar of any width.
  Index(ir::Builder& builder, ir::Value scalar) : builder_(&builder), unknown_(builder.convert(scalar, DType::i64)) {}

  [[nodiscard]] ir::Value value(ir::Builder& builder, DType element = DType::i64) const;

  friend Index operator+(const Index& left, const Index& right);
  friend Index operator-(const Index& left, const Index& right) { return left + right * -1; }
  friend Index operator*(const Index& left, const Index& right);

 private:
  ir::Builder* builder_ = nullptr;
  ir::Value unknown_;
  std::int64_t known_ = 0;
};

}  // namespace warpkiln::passes::cpu
