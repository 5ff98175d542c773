#include "passes/scatter.h"

#include <cstdint>
#include <limits>

namespace warpkiln::passes {

using namespace ir;

bool is_scatter(const Kernel& kernel, const Op& op) {
  return (op.code == Opcode::atomic_add || op.code == Opcode::atomic_maximum) && kernel.type(op.operands[1]).is_tile();
}

void scatter_element(Builder& builder, Opcode code, Value tensor, Value index, Value value) {
  const auto add = [&](Value at, Value term) {
    return builder.value(Opcode::atomic_add, scalar_type(DType::i32), {tensor, at, term}, {{"relaxed", 1}});
  };
  const auto as_unsigned = [&](Value word) {
    return builder.apply(Opcode::bit_xor, word, std::numeric_limits<std::int32_t>::min());
  };
  builder.if_then(builder.apply(Opcode::not_equal, value, 0), [&] {
    if (code == Opcode::atomic_maximum) return builder.effect(code, {tensor, index, value});
    // Whoever makes the low word wrap passes the carry on, so the order does not matter.
    const Value sum = builder.apply(Opcode::add, {add(index, value), value});
    const Value carry =
        builder.convert(builder.apply(Opcode::less, {as_unsigned(sum), as_unsigned(value)}), DType::i32);
    const Value high = builder.apply(Opcode::add, {builder.apply(Opcode::shift_right, value, 31), carry});
    builder.if_then(builder.apply(Opcode::not_equal, high, 0),
                    [&] { add(builder.apply(Opcode::add, index, 1), high); });
  });
}

}  // namespace warpkiln::passes
