#include <algorithm>
#include <utility>

#include "ir/builder.h"
#include "layout/conversion.h"
#include "passes/passes.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

/// Whether the op needs other warps, or touches rows that need not be those of the warp's vote.
bool looks_past_the_warp(const Kernel& kernel, const Op& op) {
  switch (op.code) {
    case Opcode::convert_layout: {
      const Type& from = kernel.type(op.operands[0]);
      return layout::plan_conversion(*from.layout, *kernel.type(op.result()).layout, numeric::bits(from.element))
          .staging.has_value();
    }
    // In Async IR, a `convert_layout` beside each of these three does whatever moving there is.
    case Opcode::unpack:
    case Opcode::transpose: return kernel.level == Level::tile;
    case Opcode::reduce:
      return kernel.level == Level::tile && kernel.type(op.result()).shape[0] != kernel.type(op.operands[0]).shape[0];
    case Opcode::dot:
    case Opcode::load:
    case Opcode::store:
    case Opcode::to_shared:
    case Opcode::once:
    case Opcode::sync: return true;
    default: return false;
  }
}

}  // namespace

bool settle_votes(Kernel& kernel, const target::Target& /*target*/) {
  bool changed = false;
  rewrite_ops(kernel, kernel.body, [&](Builder& builder, Op op) {
    const auto has_the_votes_rows = [&](Value result) {
      return kernel.type(result).is_tile() && kernel.type(result).shape[0] == kernel.type(op.operands[0]).shape[0];
    };
    if (op.code == Opcode::if_any && (any_within(op, [&](const Op& at) { return looks_past_the_warp(kernel, at); }) ||
                                      !std::all_of(op.results.begin(), op.results.end(), has_the_votes_rows))) {
      op.code = Opcode::if_else;
      op.operands = {builder.integer(1, DType::boolean)};
      changed = true;
    }
    builder.append(std::move(op));
  });
  return changed;
}

}  // namespace warpkiln::passes
