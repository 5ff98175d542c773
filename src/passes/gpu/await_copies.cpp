#include <utility>

#include "ir/builder.h"
#include "passes/passes.h"

namespace warpkiln::passes {

using namespace ir;

bool await_copies(Kernel& kernel, const target::Target& target) {
  if (target.copy_engine != target::CopyEngine::threads) return false;
  rewrite_ops(kernel, kernel.body, [&](Builder& builder, Op op) {
    if (op.code == Opcode::receive) {
      builder.effect(Opcode::copy_commit);
      builder.effect(Opcode::copy_wait, {}, {{"in_flight", 0}});
    }
    if (op.code == Opcode::fill || op.code == Opcode::receive || op.code == Opcode::collect)
      builder.effect(Opcode::sync);
    builder.append(std::move(op));
  });
  return true;
}

}  // namespace warpkiln::passes
