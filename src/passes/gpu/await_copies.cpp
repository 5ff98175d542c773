#include <deque>
#include <map>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "passes/gpu/slots.h"
#include "passes/passes.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

/// Rings with a slot that this warp has released since the team last met, and that another may still be reading.
using Unsettled = std::set<Value>;

void add_unsettled_at_end(const Block& block, Unsettled& rings) {
  for (auto op = block.ops.rbegin(); op != block.ops.rend() && op->code != Opcode::receive; ++op) {
    if (op->code == Opcode::release) rings.insert(op->operands[0]);
    for (const Block& region : op->regions) add_unsettled_at_end(region, rings);
  }
}

void await_in(Kernel& kernel, Block& block, Unsettled unsettled) {
  Builder builder(kernel, block);
  const auto meet = [&] {
    builder.effect(Opcode::sync);
    unsettled.clear();
  };
  int commits = 0;
  std::map<Value, std::deque<int>> committed;  // By ring, the number of each fill's commit.
  for (Op& op : std::exchange(block.ops, {})) {
    const Value filled = filled_ring(op);
    if (filled && unsettled.contains(filled)) meet();
    if (op.code == Opcode::receive) {
      // Groups finish in order, so counting too few newer ones is safe.
      int newer = op.attributes.count_or("in_flight", -1);
      if (newer < 0) {
        newer = commits - committed.at(op.operands[0]).front();
        committed.at(op.operands[0]).pop_front();
      }
      builder.effect(Opcode::copy_wait, {}, {{"in_flight", std::min(newer, 63)}});
    }
    if (op.code == Opcode::receive || op.code == Opcode::collect) meet();
    if (op.code == Opcode::release) unsettled.insert(op.operands[0]);
    if (!filled) {
      for (const Block& region : op.regions) add_unsettled_at_end(region, unsettled);
      for (Block& region : op.regions) await_in(kernel, region, unsettled);
    }
    if (op.code == Opcode::fill) committed[filled].push_back(commits + 1);
    builder.append(std::move(op));
    if (!filled) continue;
    builder.effect(Opcode::copy_commit);  // Also if a prefetch did not run, so that the counts hold.
    ++commits;
  }
}

}  // namespace

bool await_copies(Kernel& kernel, const target::Target& target) {
  if (target.copy_engine != target::CopyEngine::threads) return false;
  await_in(kernel, kernel.body, {});
  return true;
}

}  // namespace warpkiln::passes
