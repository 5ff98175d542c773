#include "passes/cpu/vectorise/index.h"

namespace warpkiln::passes::cpu {

using ir::Opcode;

ir::Value Index::value(ir::Builder& builder, DType element) const {
  if (!unknown_) return builder.integer(known_, element);
  const ir::Value sum =
      known_ == 0 ? unknown_ : builder.apply(Opcode::add, {unknown_, builder.integer(known_, DType::i64)});
  return builder.convert(sum, element);
}

Index operator+(const Index& left, const Index& right) {
  Index sum = left.unknown_ ? left : right;
  if (left.unknown_ && right.unknown_) sum.unknown_ = sum.builder_->apply(Opcode::add, {left.unknown_, right.unknown_});
  sum.known_ = left.known_ + right.known_;
  return sum;
}

Index operator*(const Index& left, const Index& right) {
  if (!left.unknown_ && !right.unknown_) return left.known_ * right.known_;
  if (!left.unknown_) return right * left;
  ir::Builder& builder = *left.builder_;
  if (right.unknown_) return {builder, builder.apply(Opcode::multiply, {left.value(builder), right.value(builder)})};
  if (right.known_ == 1) return left;
  const Index product(builder, builder.apply(Opcode::multiply, {left.unknown_, right.value(builder)}));
  return product + left.known_ * right.known_;
}

}  // namespace warpkiln::passes::cpu
