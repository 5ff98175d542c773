#include "passes/gpu/lanes/early_start.h"

#include <algorithm>

#include "passes/gpu/lanes/global_memory.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes::lanes {

using namespace ir;

namespace {

bool must_wait(const Kernel& kernel, const Op& op) {
  if (op.code == Opcode::size || op.code == Opcode::stride || op.code == Opcode::prefetch) return false;
  if (!op.operands.empty() && kernel.type(op.operands[0]).kind == Kind::tensor) return !op.attributes.has("early");
  return std::ranges::any_of(op.regions, [&](const Block& region) {
    return std::ranges::any_of(region.ops, [&](const Op& inner) { return must_wait(kernel, inner); });
  });
}

/// Returns whether every way through the block waits.
bool wait_in(const Kernel& kernel, const Block& block, std::set<const Op*>& before) {
  for (const Op& op : block.ops) {
    if (op.code == Opcode::role || !must_wait(kernel, op)) continue;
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

void prepare_early_start(const Lowering& lowering, Builder& prologue) {
  if (!starts_early(lowering)) return;
  if (lowering.source.attributes.count_or("next_at_once", 0) != 0)
    prologue.effect(Opcode::await_launches, {}, {{"no_wait", 1}});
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
  const Type& tensor = lowering.source.type(op.operands[0]);
  const int columns = op.attributes.count("columns");
  const int width = tensor.shape.back();
  // The copy engine takes a whole row in one request, which then holds up no loads.
  const bool by_rows = suits_copy_engines(tensor) && width != any_size && columns >= width;
  const int piece = by_rows ? columns : fetched_bytes / numeric::bytes(tensor.element);
  const Attributes extent = by_rows ? Attributes{{"bytes", width * numeric::bytes(tensor.element)}} : Attributes{};
  const int across = divide_up(columns, piece);
  const int pieces = op.attributes.count("rows") * across;
  const int threads = lowering.team.warps * lowering.target.lanes;
  const Window window(lowering, op);
  const Value turns = lowering.integer(divide_up(pieces, threads));
  lowering.for_range(lowering.integer(0), turns, {}, [&](Value turn, const Values&) {
    const Index own = lowering.index(turn) * threads + lowering.team.thread;
    const Window::Element row = window.row(own / across);
    const Window::Element first = by_rows ? row : window.element(row, own % across * piece);
    lowering.if_then(first.inside & (own < pieces), [&] {
      lowering.effect(Opcode::prefetch, {window.tensor(), first.index}, extent);
    });
    return Values{};
  });
  // The finder's reads.
  walk_and_edit(lowering.block().ops.back().regions[0], [](Op& inner) {
    if (inner.code == Opcode::read) inner.attributes.set("early", 1);
  });
}

}  // namespace warpkiln::passes::lanes
