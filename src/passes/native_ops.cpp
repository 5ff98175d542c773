#include "passes/native_ops.h"

#include "support/error.h"

namespace warpkiln::passes {

void refuse_native_gpu_ops(const ir::Kernel& kernel) {
  walk(kernel.body, [](const ir::Op& op) {
    require(op.code != ir::Opcode::shelve && op.code != ir::Opcode::unshelve,
            "only NVIDIA's and AMD's targets can shelve a tile");
    require(op.code != ir::Opcode::store || !op.attributes.has("adds"), "a store that adds needs TMA");
  });
}

}  // namespace warpkiln::passes
