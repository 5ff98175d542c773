#include "lang/scatter.h"

#include "lang/recording.h"

namespace warpkiln::lang {

void scatter_maximum(const GlobalTensor& tensor, const Value& indices, const Value& values) {
  builder().effect(ir::Opcode::atomic_maximum, {in_ir(tensor), in_ir(indices), in_ir(values)});
}

void scatter_add(const GlobalTensor& tensor, const Value& indices, const Value& values) {
  builder().effect(ir::Opcode::atomic_add, {in_ir(tensor), in_ir(indices), in_ir(values)});
}

}  // namespace warpkiln::lang
