#pragma once

#include <vector>

#include "ir/builder.h"

namespace warpkiln::passes::lanes {

/// A scalar of Lane IR whose operators append ops, so that address arithmetic reads as arithmetic.
class Index {
 public:
  Index() = default;
  Index(ir::Builder& builder, ir::Value value) : builder_(&builder), value_(value) {}

  operator ir::Value() const { return value_; }  // NOLINT(google-explicit-constructor): it is one.

  Index operator+(const auto& other) const { return apply(ir::Opcode::add, other); }
  Index operator-(const auto& other) const { return apply(ir::Opcode::subtract, other); }
  Index operator*(const auto& other) const { return apply(ir::Opcode::multiply, other); }
  Index operator&(const auto& other) const { return apply(ir::Opcode::bit_and, other); }
  Index operator^(const auto& other) const { return apply(ir::Opcode::bit_xor, other); }
  Index operator<<(int bits) const { return apply(ir::Opcode::shift_left, bits); }
  Index operator>>(int bits) const { return apply(ir::Opcode::shift_right, bits); }
  Index operator<(const auto& other) const { return apply(ir::Opcode::less, other); }
  [[nodiscard]] Index is(int number) const { return apply(ir::Opcode::equal, number); }

  /// Both take the index to be at least 0, which makes a power of two cheap.
  Index operator/(int divisor) const;
  Index operator%(int divisor) const;

  /// Whether 0 <= this < `end`.
  [[nodiscard]] Index within(ir::Value end) const;
  [[nodiscard]] Index wide() const { return {*builder_, builder_->convert(value_, DType::i64)}; }
  /// The xor of `images[bit]` over the set bits.
  [[nodiscard]] Index mapped(const std::vector<int>& images) const;

 private:
  [[nodiscard]] Index apply(ir::Opcode code, ir::Value other) const {
    return {*builder_, builder_->apply(code, {value_, other})};
  }
  [[nodiscard]] Index apply(ir::Opcode code, int other) const;

  ir::Builder* builder_ = nullptr;
  ir::Value value_;
};

}  // namespace warpkiln::passes::lanes
