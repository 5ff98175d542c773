#include <utility>

#include "ir/builder.h"
#include "numeric/fp8.h"
#include "passes/passes.h"
#include "support/error.h"

namespace warpkiln::passes {

bool widen_dots(ir::Kernel& kernel, const target::Target& target) {
  bool changed = false;
  ir::rewrite_ops(kernel, kernel.body, [&](ir::Builder& builder, ir::Op op) {
    if (op.code != ir::Opcode::dot) return builder.append(std::move(op));
    const ir::Value result = op.result();
    const DType sum = kernel.type(result).element;
    require(sum != DType::f64, "a dot asks for sums in f64, but {} sums in f32 at most", target.name);

    // No type narrower than f32 holds both f16 and bf16.
    const DType a = kernel.type(op.operands[0]).element;
    const DType b = kernel.type(op.operands[1]).element;
    const bool widens_operands = (a != b && !(numeric::is_fp8(a) && numeric::is_fp8(b))) || a == DType::f64;
    for (std::size_t index = widens_operands ? 0 : 2; index < op.operands.size(); ++index) {
      op.operands[index] = builder.convert(op.operands[index], DType::f32);
    }
    changed = changed || widens_operands || sum != DType::f32;
    if (sum == DType::f32) return builder.append(std::move(op));

    const ir::Value wide = builder.value(op.code, kernel.type(result).with(DType::f32), op.operands, op.attributes);
    builder.append({ir::Opcode::convert, {wide}, {result}});
  });
  return changed;
}

}  // namespace warpkiln::passes
