#include <map>
#include <set>
#include <utility>

#include "passes/gpu/slots.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

/// The place of the `await` that covers the dot started at `start`.
int awaited_at(const Block& block, int start) {
  int newer = 0;
  for (int place = start + 1; place < length(block.ops); ++place) {
    const Op& op = block.ops[place];
    if (op.code == Opcode::start_dot) ++newer;
    if (op.code == Opcode::await && op.attributes.count("in_flight") <= newer) return place;
  }
  fail<InternalError>("a dot is started and never awaited");
}

/// Slots are reused in order, so one that is held while the ring comes round again would hang the block.
void require_room(const Kernel& kernel, const Block& block, int load, int release, int depth) {
  const Value ring = ring_of(kernel, block.ops[load]);
  const auto takes_a_slot = [&](const Op& op) { return ring_of(kernel, op) == ring; };
  int held = 1;
  for (int place = load + 1; place <= release; ++place) {
    const Op& op = block.ops[place];
    held += takes_a_slot(op) ? 1 : 0;
    require(!is_control(op) || !any_within(op, takes_a_slot),
            "a tile from a ring is held across a loop or branch that loads through the same ring; give it a ring of "
            "its own");
  }
  require(held <= depth, "a ring of depth {} must hold {} tiles at once", depth, held);
}

/// To free what threads have read takes a fence, which holds up their arithmetic. A slot of one row is small enough to
/// keep until the block's last dot has started, and there one fence serves all. Returns that place, or else the load's.
int idle_moment(const Kernel& kernel, const Block& block, int load) {
  const Value ring = ring_of(kernel, block.ops[load]);
  if (kernel.type(block.ops[load].result()).shape[0] != 1) return load;
  int moment = load;
  for (int place = load + 1; place < length(block.ops); ++place) {
    if (is_control(block.ops[place]) || ring_of(kernel, block.ops[place]) == ring) return load;
    if (block.ops[place].code == Opcode::start_dot) moment = place;
  }
  return moment;
}

/// The next place after `last` at which the team has nothing to do but wait for a dot, or else `last`.
int next_pause(const Kernel& kernel, const Block& block, Value ring, int last) {
  for (int place = last + 1; place < length(block.ops); ++place) {
    const Op& op = block.ops[place];
    if (is_control(op) || ring_of(kernel, op) == ring) break;
    if (op.code == Opcode::start_dot) return place;
    if (op.code == Opcode::await) return place - 1;
  }
  return last;
}

bool release_in(const Kernel& kernel, const Slots& slots, Block& block) {
  bool changed = false;
  const bool in_pauses = kernel.attributes.count_or("release_in_pauses", 0) != 0;
  std::set<int> fenced;             // The places where releases that were put off share a fence.
  std::multimap<int, Op> releases;  // By the place that they follow.
  for (int load = 0; load < length(block.ops); ++load) {
    const Value ring = ring_of(kernel, block.ops[load]);
    if (!ring) continue;
    const Value slot = block.ops[load].result();
    int last = load;
    bool read_by_threads = false;
    for (int place = load + 1; place < length(block.ops); ++place) {
      const Op& op = block.ops[place];
      if (!any_within(op, [&](const Op& at) { return slots.reads(at, slot); })) continue;
      last = std::max(last, op.code == Opcode::start_dot ? awaited_at(block, place) : place);
      read_by_threads |=
          any_within(op, [&](const Op& at) { return at.code != Opcode::start_dot && slots.reads(at, slot); });
    }
    if (read_by_threads) {
      const int later = in_pauses ? next_pause(kernel, block, ring, last) : idle_moment(kernel, block, load);
      if (in_pauses || later > last) {
        last = later;
        read_by_threads = fenced.insert(last).second;
      }
    }
    at_line(block.ops[load].line, [&] { require_room(kernel, block, load, last, slots.depth(ring)); });
    releases.emplace(last, Op{Opcode::release, {ring, slot}, {}, {{"read_by_threads", read_by_threads ? 1 : 0}}});
  }
  int place = 0;
  for (Op& op : std::exchange(block.ops, {})) {
    for (Block& region : op.regions) changed |= release_in(kernel, slots, region);
    block.ops.push_back(std::move(op));
    for (auto [at, end] = releases.equal_range(place++); at != end; ++at) block.ops.push_back(at->second);
  }
  return changed || !releases.empty();
}

}  // namespace

bool release_slots(Kernel& kernel, const target::Target& /*target*/) {
  return release_in(kernel, Slots(kernel), kernel.body);
}

}  // namespace warpkiln::passes
