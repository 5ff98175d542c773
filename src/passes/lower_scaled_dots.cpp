#include <limits>
#include <utility>

#include "ir/builder.h"
#include "numeric/fp8.h"
#include "passes/passes.h"
#include "support/integers.h"
#include "target/vulkan.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

struct Factor {
  Value codes;
  Value scales;  ///< Optional.
};

/// The narrowest type that holds a scaled factor exactly and that a matrix unit multiplies by a plain one of `other`.
DType unpacked_type(const target::Target& target, bool folded, DType other) {
  if (target.vulkan != nullptr) {
    const DType narrow = folded && other != DType::bf16 ? DType::f16 : DType::bf16;
    return target::best_matrix(*target.vulkan, narrow) ? narrow : DType::f32;
  }
  if (target.matrix_unit == target::MatrixUnit::vectors) return DType::f32;
  if (!folded || other == DType::bf16) return DType::bf16;
  return other == DType::f16 || target.matrix_unit != target::MatrixUnit::warpgroup ? DType::f16 : DType::e5m2;
}

Value unpack(Builder& builder, const Factor& factor, DType element, bool folded) {
  const Type& scales = builder.type(factor.scales);
  return builder.value(Opcode::unpack, tile_type(element, scales.shape[0], scales.shape[1] * scale_block),
                       {factor.codes, builder.convert(factor.scales, DType::i32)},
                       folded ? Attributes{{"folded", 1}} : Attributes{});
}

/// Two tiles of bf16 whose sum is the tile of f16. The first falls a little short, so that both have the element's
/// sign and neither is 0: an infinite weight then gives an infinity, and not a NaN.
Values split_in_two(Builder& builder, Value tile) {
  const Value whole = builder.convert(tile, DType::f32);
  const Value high = builder.value(Opcode::round_to, builder.type(tile).with(DType::bf16),
                                   {builder.apply(Opcode::multiply, whole, 1 - 0x1p-6)});
  const Value finite =
      builder.apply(Opcode::less, builder.apply(Opcode::absolute, {whole}), std::numeric_limits<double>::infinity());
  const Value rest = builder.apply(Opcode::subtract, {whole, builder.convert(high, DType::f32)});
  return {high, builder.convert(builder.apply(Opcode::select, {finite, rest, whole}), DType::bf16)};
}

/// Tiles that a dot can multiply by one of `element`, and whose sum is the factor.
Values terms_of(Builder& builder, const Factor& factor, DType element, bool folded) {
  if (factor.scales) return {unpack(builder, factor, element, folded)};
  if (element == DType::e5m2) return {factor.codes};
  if (element == DType::bf16 && builder.type(factor.codes).element == DType::f16) {
    return split_in_two(builder, factor.codes);
  }
  return {builder.convert(factor.codes, element)};
}

/// Hopper cuts sums of fp8 products to 14 bits. With 256 terms of one sign that loses over 1e-3, so they are summed at
/// most 128 at a time, and apart from the accumulator.
Value add_product(Builder& builder, const Type& result, Values factors, Value sum) {
  if (numeric::is_fp8(builder.type(factors[0]).element)) {
    const Value product = builder.value(Opcode::dot, result, factors, {{"longest_sum", 128}});
    return sum ? builder.apply(Opcode::add, {sum, product}) : product;
  }
  if (sum) factors.push_back(sum);
  return builder.value(Opcode::dot, result, factors);
}

void lower_scaled_dot(Builder& builder, const Op& op, const target::Target& target) {
  int next = 2;
  const auto scales_if = [&](const char* flag) {
    return op.attributes.count_or(flag, 0) != 0 ? op.operands[next++] : Value();
  };
  const Factor a{op.operands[0], scales_if("a_scaled")};
  const Factor b{op.operands[1], scales_if("b_scaled")};
  Value sum = next < length(op.operands) ? op.operands[next] : Value();

  const bool folded = op.attributes.count_or("folded", 0) != 0;
  const DType element = unpacked_type(target, folded, builder.type(a.scales ? b.codes : a.codes).element);
  const Values lefts = terms_of(builder, a, element, folded);
  Values rights = terms_of(builder, b, element, folded);
  for (Value& right : rights) {
    const Type& type = builder.type(right);
    right = builder.value(Opcode::transpose, tile_type(type.element, type.shape[1], type.shape[0]), {right});
  }
  for (const Value left : lefts) {
    for (const Value right : rights) sum = add_product(builder, builder.type(op.result()), {left, right}, sum);
  }
  builder.block().ops.back().results = op.results;
}

}  // namespace

bool lower_scaled_dots(Kernel& kernel, const target::Target& target) {
  bool changed = false;
  rewrite_ops(kernel, kernel.body, [&](Builder& builder, Op op) {
    if (op.code != Opcode::scaled_dot) return builder.append(std::move(op));
    lower_scaled_dot(builder, op, target);
    changed = true;
  });
  return changed;
}

}  // namespace warpkiln::passes
