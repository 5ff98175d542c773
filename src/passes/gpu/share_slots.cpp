#include <algorithm>
#include <map>
#include <set>

#include "passes/gpu/slots.h"
#include "passes/passes.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

/// For each ring, the others that are loaded while one of its tiles is held, or the other way round.
using Overlaps = std::map<Value, std::set<Value>>;

void find_overlaps(const Kernel& kernel, const Block& block, std::multiset<Value> held, Overlaps& overlaps) {
  for (const Op& op : block.ops) {
    if (const Value ring = ring_of(kernel, op)) {
      for (const Value other : held) {
        overlaps[ring].insert(other);
        overlaps[other].insert(ring);
      }
      held.insert(ring);
    }
    if (op.code == Opcode::release) held.erase(held.find(op.operands[0]));
    for (const Block& region : op.regions) find_overlaps(kernel, region, held, overlaps);
  }
}

}  // namespace

bool share_slots(Kernel& kernel, const target::Target& target) {
  if (kernel.attributes.count_or("share_slots", 0) == 0 || target.copy_engine == target::CopyEngine::tensor)
    return false;
  Values rings;  // In the order of their first loads.
  std::map<Value, DType> elements;
  walk(kernel.body, [&](const Op& op) {
    const Value ring = ring_of(kernel, op);
    if (ring && elements.emplace(ring, kernel.type(op.result()).element).second) rings.push_back(ring);
  });
  if (rings.empty() || Slots(kernel).depth(rings[0]) != 1) return false;
  const Value guest = rings[0];
  Overlaps overlaps;
  find_overlaps(kernel, kernel.body, {}, overlaps);
  // The ring that is needed last has the most time to wait for the guest to leave.
  const auto host = std::find_if(rings.rbegin(), rings.rend() - 1, [&](Value ring) {
    return elements.at(ring) == elements.at(guest) && !overlaps[guest].contains(ring);
  });
  if (*host == guest) return false;
  for (Op& op : kernel.body.ops) {
    if (op.code != Opcode::ring) continue;
    if (op.result() == guest) op.attributes.set("guest", 1);
    if (op.result() == *host) op.attributes.set("host", 1);
  }
  return true;
}

}  // namespace warpkiln::passes
