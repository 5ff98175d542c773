#include <algorithm>

#include "passes/passes.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

bool preread_in(Block& block) {
  bool changed = false;
  int last_dot = -1;
  for (int place = 0; place < length(block.ops); ++place) {
    for (Block& region : block.ops[place].regions) changed |= preread_in(region);
    if (block.ops[place].code != Opcode::dot || block.ops[place].attributes.count("matrix_unit") == 0) continue;
    const Value b = block.ops[place].operands[1];
    const bool comes_later =
        std::any_of(block.ops.begin() + last_dot + 1, block.ops.begin() + place, [&](const Op& op) {
          return std::ranges::count(op.results, b) > 0 ||
                 any_within(op, [](const Op& at) { return at.code == Opcode::dot; });
        });
    if (last_dot >= 0 && !comes_later) {
      block.ops.insert(block.ops.begin() + last_dot + 1, Op{Opcode::preread, {b}});
      ++place;
      changed = true;
    }
    last_dot = place;
  }
  return changed;
}

}  // namespace

bool preread_operands(Kernel& kernel, const target::Target& target) {
  const bool wanted = kernel.attributes.count_or("preread", 0) != 0 && target.matrix_unit == target::MatrixUnit::wave;
  return wanted && preread_in(kernel.body);
}

}  // namespace warpkiln::passes
