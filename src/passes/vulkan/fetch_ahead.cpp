// Vulkan has no copies that run in the background, so an operand comes through registers: a branch marked `fetch` reads
// it, and the thread writes it to shared memory and meets the others. Each fetch moves up to the meeting that ends the
// one before. It then waits for memory during a dot, and only one at a time takes registers.
//
//   for i: fetch a(i), write a, meet, dot a, fetch b(i), write b, meet, dot b
//
// becomes
//
//   fetch a(0)
//   for i: write a, meet, fetch b(i), dot a, write b, meet, fetch a(i + 1), dot b
//
// NVIDIA's driver sinks such a fetch deep into the dot. Under `preread` it goes before the meeting, which holds it in
// place. That pays where the two dots follow each other with no branch between.
#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/queries.h"

namespace warpkiln::passes {
namespace {

using namespace ir;
using Ops = std::vector<Op>;

bool is_fetch(const Op& op) { return op.attributes.has("fetch"); }
bool ends_a_fetch(const Op& op) { return op.code == Opcode::sync_threads; }
bool hides_a_fetch(const Op& op) { return !is_fetch(op) && any_within(op, is_fetch); }

/// Some fetches, and what they need of the ops around them.
struct Needs {
  Needs(Ops::const_iterator begin, Ops::const_iterator end) {
    for (auto op = end; op-- != begin;) {
      if (!includes(*op)) continue;
      are_movable &= is_fetch(*op) || is_pure(op->code);
      any_within(*op, [&](const Op& inner) {
        values.insert(inner.operands.begin(), inner.operands.end());
        return false;
      });
    }
  }

  [[nodiscard]] bool includes(const Op& op) const {
    return is_fetch(op) ||
           std::any_of(op.results.begin(), op.results.end(), [&](Value at) { return values.contains(at); });
  }

  std::set<Value> values;
  bool are_movable = true;
};

/// Where the next fetches may go: beside the meeting that ends the first ones from `begin` on.
Ops::iterator end_of_fetches(const Kernel& kernel, Ops::iterator begin, Ops::iterator end) {
  const auto meeting = std::find_if(std::find_if(begin, end, is_fetch), end, ends_a_fetch);
  return meeting == end || kernel.attributes.count_or("preread", 0) != 0 ? meeting : meeting + 1;
}

/// Loading matrices for later dots is too quick for a fetch to wait behind it.
bool only_loads_matrices(Ops::const_iterator begin, Ops::const_iterator end) {
  const auto has = [&](Opcode code) { return std::any_of(begin, end, [&](const Op& op) { return op.code == code; }); };
  return has(Opcode::cooperative_load) && !has(Opcode::cooperative_multiply);
}

/// Moves the fetches in each stretch up to its start. A stretch ends at their meeting, or with a loop or a branch
/// that has fetches of its own.
bool hoist(const Kernel& kernel, Ops& ops, Ops::iterator start) {
  bool changed = false;
  for (auto top = start; start != ops.end();) {
    const auto hiding = std::find_if(start, ops.end(), hides_a_fetch);
    const auto end = end_of_fetches(kernel, start, hiding);
    if (!only_loads_matrices(start, end)) top = start;
    const Needs needs(top, end);
    const auto moves = [&](const Op& op) { return needs.includes(op); };
    if (needs.are_movable && !std::is_partitioned(top, end, moves)) {
      std::stable_partition(top, end, moves);
      changed = true;
    }
    start = end;
    if (end == hiding && end != ops.end()) top = ++start;
  }
  return changed;
}

/// Appends a copy of the fetches for this trip of the loop, and returns what they give. A fetch checks its own bounds,
/// so one for a trip that never comes does no harm.
Values fetch_for(Builder& builder, const Op& loop, const Block& fetches, Value trip) {
  std::map<Value, Value> renamed{{loop.regions[0].arguments[0], trip}};
  Values fetched;
  for (Op& op : clone(builder.kernel(), fetches, renamed).ops) {
    if (is_fetch(op)) fetched.push_back(op.result());
    builder.append(std::move(op));
  }
  return fetched;
}

/// Has each trip make the next one's first fetches, and appends the first trip's to `before`.
bool rotate(Builder& before, Op& loop) {
  Block& body = loop.regions[0];
  if (loop.code != Opcode::for_range || std::any_of(body.ops.begin(), body.ops.end(), hides_a_fetch)) return false;
  const auto end = end_of_fetches(before.kernel(), body.ops.begin(), body.ops.end());
  const Needs needs(body.ops.begin(), end);
  const auto is_needed = [&](Value carried) { return needs.values.contains(carried); };
  if (end == body.ops.end() || !needs.are_movable ||
      std::any_of(body.arguments.begin() + 1, body.arguments.end(), is_needed))
    return false;

  Block fetches;
  std::copy_if(body.ops.begin(), end, std::back_inserter(fetches.ops),
               [&](const Op& op) { return needs.includes(op); });
  for (const Op& op : fetches.ops) {
    if (!is_fetch(op)) continue;
    body.arguments.push_back(op.result());
    loop.results.push_back(before.kernel().make_value(before.type(op.result())));
  }
  for (const Value first : fetch_for(before, loop, fetches, loop.operands[0])) loop.operands.push_back(first);

  const auto rest = body.ops.erase(std::remove_if(body.ops.begin(), end, is_fetch), end);
  const auto opening_ops = rest - body.ops.begin();
  Values yielded = body.ops.back().operands;
  body.ops.pop_back();
  Builder inside(before.kernel(), body);
  for (const Value next : fetch_for(inside, loop, fetches, inside.apply(Opcode::add, body.arguments[0], 1)))
    yielded.push_back(next);
  inside.effect(Opcode::yield, yielded);
  hoist(before.kernel(), body.ops, body.ops.begin() + opening_ops);
  return true;
}

bool fetch_ahead_in(Kernel& kernel, Block& block) {
  bool changed = false;
  Builder builder(kernel, block);
  for (Op& op : std::exchange(block.ops, {})) {
    if (hides_a_fetch(op) && rotate(builder, op)) {
      changed = true;
    } else if (hides_a_fetch(op)) {
      for (Block& region : op.regions) changed |= fetch_ahead_in(kernel, region);
    }
    builder.append(std::move(op));
  }
  return hoist(kernel, block.ops, block.ops.begin()) || changed;
}

}  // namespace

bool fetch_ahead(Kernel& kernel, const target::Target& target) {
  if (!fetch_ahead_in(kernel, kernel.body)) return false;
  remove_dead_code(kernel, target);
  return true;
}

}  // namespace warpkiln::passes
