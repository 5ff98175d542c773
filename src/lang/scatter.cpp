#include "lang/scatter.h"

#include "lang/recording.h"

namespace warpkiln::lang {

void scatter_maximum(const GlobalTensor& tensor, const Value& indices, const Value& values) {
  builder().effect(ir::Opcode::atomic_maximum, {tensor.memory, indices.ir(), values.ir()});
}

void scatter_add(const GlobalTensor& tensor, const Value& indices, const Value& values) {
  builder().effect(ir::Opcode::atomic_add, {tensor.memory, indices.ir(), values.ir()});
}

}  // namespace warpkiln::lang
