#include "passes/gpu/lanes/early_start.h"

#include "passes/gpu/lanes/global_memory.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes::lanes {

using namespace ir;

namespace {

/// Returns whether every way through the block waits.
bool wait_in(const Kernel& kernel, const Block& block, std::set<const Op*>& before) {
  const auto uses_global_memory = [&](const Op& op) {
    if (op.code == Opcode::size || op.code == Opcode::stride || op.code == Opcode::prefetch) return false;
    return !op.operands.empty() && kernel.type(op.operands[0]).kind == Kind::tensor;
  };
  for (const Op& op : block.ops) {
    if (op.code == Opcode::role || !any_within(op, uses_global_memory)) continue;
    if (op.code != Opcode::if_else && op.code != Opcode::while_loop) {
      before.insert(&op);
      return true;
    }
    for (const Block& region : op.regions) wait_in(kernel, region, before);
  }
  return false;
}

}  // namespace

bool starts_early(const Lowering& lowering) {
  return lowering.source.attributes.count_or("early_start", 0) != 0 &&
         lowering.target.copy_engine == target::CopyEngine::tensor;
}

LaunchWaits place_waits(const Lowering& lowering, const Block& program) {
  if (!starts_early(lowering)) return {};
  LaunchWaits waits;
  const bool always_waits = wait_in(lowering.source, program, waits.before);
  waits.at_the_end = !always_waits && !waits.before.empty();
  return waits;
}

void prefetch_tensor_maps(Builder& prologue) {
  Values maps;
  for (const Op& op : prologue.block().ops) {
    if (op.code == Opcode::tensor_map) maps.push_back(op.result());
  }
  const Index thread(prologue, prologue.value(Opcode::thread_index, scalar_type(DType::i32)));
  for (const Value map : maps) prologue.if_then(thread.is(0), [&] { prologue.effect(Opcode::prefetch, {map}); });
}

void lower_prefetch(Lowering& lowering, const Op& op) {
  if (!starts_early(lowering)) return;
  constexpr int fetched_bytes = 64;  // What one miss brings into L2.
  const int piece = fetched_bytes / numeric::bytes(lowering.source.type(op.operands[0]).element);
  const int across = divide_up(op.attributes.count("columns"), piece);
  const int pieces = op.attributes.count("rows") * across;
  const int threads = lowering.team.warps * lowering.target.lanes;
  const Window window(lowering, op);
  const Value turns = lowering.integer(divide_up(pieces, threads));
  lowering.for_range(lowering.integer(0), turns, {}, [&](Value turn, const Values&) {
    const Index own = lowering.index(turn) * threads + lowering.team.thread;
    const Window::Element first = window.element(window.row(own / across), own % across * piece);
    lowering.if_then(first.inside & (own < pieces), [&] {
      lowering.effect(Opcode::prefetch, {window.tensor(), first.index});
    });
    return Values{};
  });
}

}  // namespace warpkiln::passes::lanes
