#include "lang/define_integers.h"

#include <cstdint>
#include <map>
#include <utility>

#include "ir/builder.h"

namespace warpkiln::lang {
namespace {

using ir::Opcode;

/// Dividing by 1 instead leaves the right remainder, which is 0. The least integer over -1 would overflow.
void guard_division(ir::Builder& builder, ir::Op op) {
  const auto [dividend, divisor] = std::pair(op.operands[0], op.operands[1]);
  const ir::Value by_zero = builder.apply(Opcode::equal, divisor, 0);
  const bool is_signed = builder.type(divisor).element != DType::u8;
  const ir::Value odd =
      is_signed ? builder.apply(Opcode::bit_or, {by_zero, builder.apply(Opcode::equal, divisor, -1)}) : by_zero;
  op.operands[1] = builder.apply(Opcode::select, {odd, builder.constant(builder.type(divisor), 1), divisor});
  // Times 0 or -1, the dividend is the quotient.
  op.operands[0] = builder.apply(Opcode::select, {odd, builder.apply(Opcode::multiply, {dividend, divisor}), dividend});
  builder.append(std::move(op));
}

void guard_shift(ir::Builder& builder, ir::Op op, int bits) {
  const ir::Value count = op.operands[1];
  const ir::Type& type = builder.type(count);
  const ir::Value fits = builder.apply(Opcode::equal, {builder.apply(Opcode::bit_and, count, bits - 1), count});
  op.operands[1] = builder.apply(Opcode::select, {fits, count, builder.constant(type, bits - 1)});
  // A right shift by the most that fits leaves only the sign, if there is one.
  if (op.code == Opcode::shift_left || type.element == DType::u8) {
    op.operands[0] = builder.apply(Opcode::select, {fits, op.operands[0], builder.constant(type, 0)});
  }
  builder.append(std::move(op));
}

}  // namespace

void define_integers(ir::Kernel& kernel) {
  std::map<ir::Value, std::int64_t> constants;
  const auto is_within = [&](ir::Value value, std::int64_t least, std::int64_t most) {
    const auto found = constants.find(value);
    return found != constants.end() && found->second >= least && found->second <= most;
  };
  walk(kernel.body, [&](const ir::Op& op) {
    if (op.code == Opcode::constant && !numeric::is_float(kernel.type(op.result()).element)) {
      constants[op.result()] = op.attributes.integer("value");
    } else if (op.code == Opcode::broadcast && constants.contains(op.operands[0])) {
      constants[op.result()] = constants[op.operands[0]];
    }
  });
  rewrite_ops(kernel, kernel.body, [&](ir::Builder& builder, ir::Op op) {
    if (op.code == Opcode::shift_left || op.code == Opcode::shift_right) {
      const int bits = numeric::bits(kernel.type(op.result()).element);
      if (!is_within(op.operands[1], 0, bits - 1)) return guard_shift(builder, std::move(op), bits);
    } else if (op.code == Opcode::divide || op.code == Opcode::remainder) {
      if (!numeric::is_float(kernel.type(op.result()).element) && !is_within(op.operands[1], 1, INT64_MAX))
        return guard_division(builder, std::move(op));
    }
    builder.append(std::move(op));
  });
}

}  // namespace warpkiln::lang
