#include "lang/unpack.h"

#include "lang/recording.h"

namespace warpkiln::lang {

Value unpack(const Scaled& operand, DType dtype) {
  const ir::Type type = ir::tile_type(dtype, operand.scales.rows(), operand.scales.columns() * ir::scale_block);
  return from_ir(builder().value(ir::Opcode::unpack, type, {in_ir(operand.codes), in_ir(operand.scales)},
                                 operand.folded ? ir::Attributes{{"folded", 1}} : ir::Attributes{}));
}

}  // namespace warpkiln::lang
