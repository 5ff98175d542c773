#include "lang/shelf.h"

#include "lang/recording.h"

namespace warpkiln::lang {

void shelve(const Value& tile) { builder().effect(ir::Opcode::shelve, {in_ir(tile)}); }

Value unshelve(int rows, int columns) {
  return from_ir(builder().value(ir::Opcode::unshelve, ir::tile_type(DType::f32, rows, columns)));
}

}  // namespace warpkiln::lang
