#include "lang/early_start.h"

#include "lang/recording.h"

namespace warpkiln::lang {

void start_early() { Recording::current().kernel().attributes.set("early_start", 1); }

void prefetch(const GlobalTensor& tensor, const Coordinates& at, int rows, int columns) {
  ir::Values operands{in_ir(tensor)};
  for (const Value& coordinate : at) operands.push_back(in_ir(coordinate));
  builder().effect(ir::Opcode::prefetch, operands, {{"rows", rows}, {"columns", columns}});
}

}  // namespace warpkiln::lang
