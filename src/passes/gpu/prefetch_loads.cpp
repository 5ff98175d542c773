// Without producers, the warps that use a load also start it, so it must be started well before it is needed. A slot
// can be refilled once the team has met after its release, and the team meets at each `receive`. With one slot for `a`
// and one for `b`:
//
//   for i: fill a(i), receive a, release a, fill b(i), receive b, release b
//
// becomes
//
//   fill a(0)
//   for i: receive a, fill b(i), release a, receive b, fill a(i + 1), release b
//
// Under `copy_together`, if each ring has a second slot, a trip receives all its tiles first and starts the next trip's
// at once. The team then meets only once a trip.
#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "passes/gpu/slots.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

bool is_scalar_arithmetic(const Kernel& kernel, const Op& op) {
  return is_pure(op.code) && kernel.type(op.result()).is_scalar();
}

bool is(const Op& op, Opcode code, Value ring) { return op.code == code && op.operands[0] == ring; }

/// A load that a loop makes once in each trip.
struct Stream {
  Op fill;
  int receive = 0;  ///< Places in the body.
  int start = 0;    ///< The place of the op that its fill will precede.
  int ahead = 0;    ///< In trips.
};

class Rotation {
 public:
  Rotation(Kernel& kernel, const Slots& slots, Op& loop) : kernel_(kernel), loop_(loop), body_(loop.regions[0]) {
    std::vector<Op> fills;
    std::set<Value> varying(body_.arguments.begin() + 1, body_.arguments.end());
    std::set<Value> rings;
    for (const Op& op : body_.ops) {
      const bool known = !any_within(op, [&](const Op& at) {
        return std::ranges::any_of(at.operands, [&](Value operand) { return varying.contains(operand); });
      });
      if (known && is_scalar_arithmetic(kernel, op)) {
        arithmetic_.ops.push_back(op);
        continue;
      }
      varying.insert(op.results.begin(), op.results.end());
      if (!any_within(op, [](const Op& at) { return at.code == Opcode::fill; })) continue;
      if (op.code != Opcode::fill || !known || !rings.insert(slots.owner(op.operands.back())).second) return;
      fills.push_back(op);
    }
    if (kernel.attributes.count_or("copy_together", 0) != 0) receive_together(slots);
    for (const Op& fill : fills) streams_.push_back(plan(fill, slots));
    std::stable_sort(streams_.begin(), streams_.end(),
                     [](const Stream& first, const Stream& second) { return first.start < second.start; });
  }

  [[nodiscard]] bool possible() const { return !streams_.empty(); }

  /// Appends the fills that come before the loop, and rewrites its body.
  void apply(Builder& outside) {
    const int lead = std::max_element(streams_.begin(), streams_.end(), [](const Stream& first, const Stream& second) {
                       return first.ahead < second.ahead;
                     })->ahead;
    for (int trip = -lead; trip < 0; ++trip) {
      for (const Stream& stream : streams_) {
        if (trip + stream.ahead >= 0) start(outside, stream, loop_.operands[0], trip + stream.ahead);
      }
    }
    int fewest_newer = std::numeric_limits<int>::max();
    for (const Stream& stream : streams_) fewest_newer = std::min(fewest_newer, newer_fills(stream));
    Builder inside(kernel_, body_);
    int place = 0;
    for (Op& op : std::exchange(body_.ops, {})) {
      for (const Stream& stream : streams_) {
        if (stream.start == place) start(inside, stream, body_.arguments[0], stream.ahead);
        if (stream.receive == place) op.attributes.set("in_flight", newer_fills(stream));
      }
      if (place < together_) op.attributes.set("in_flight", fewest_newer);
      if (place > 0 && place < together_) op.attributes.set("already_met", 1);
      if (op.code != Opcode::fill) inside.append(std::move(op));
      ++place;
    }
  }

 private:
  /// Moves the receives to the head of a body that is fit for it. Their fills will not stay where they are.
  void receive_together(const Slots& slots) {
    const auto receives = [](const Op& op) { return op.code == Opcode::receive; };
    const bool fit = std::ranges::all_of(body_.ops, [&](const Op& op) {
      return !receives(op) || (slots.depth(op.operands[0]) > 1 && !slots.waits_in_registers(op.operands[0]));
    });
    if (!fit) return;
    together_ = static_cast<int>(std::ranges::count_if(body_.ops, receives));
    std::vector<Op> ops;
    std::ranges::copy_if(body_.ops, std::back_inserter(ops), receives);
    std::ranges::remove_copy_if(body_.ops, std::back_inserter(ops), receives);
    body_.ops = std::move(ops);
  }

  [[nodiscard]] Stream plan(const Op& fill, const Slots& slots) const {
    const int depth = slots.depth(fill.operands.back());
    const auto find = [&](int from, const auto& holds) {
      return static_cast<int>(std::find_if(body_.ops.begin() + from, body_.ops.end(), holds) - body_.ops.begin());
    };
    const auto meets = [](const Op& op) { return op.code == Opcode::receive; };
    const int receive = find(0, [&](const Op& op) { return is(op, Opcode::receive, fill.operands.back()); });
    if (together_ > 0) return {fill, receive, together_, depth - 1};
    if (slots.waits_in_registers(fill.operands.back())) return {fill, receive, receive + 1, 1};
    const int release = find(0, [&](const Op& op) { return is(op, Opcode::release, fill.operands.back()); });
    if (const int later = find(release, meets); later < length(body_.ops)) return {fill, receive, later + 1, depth};
    const int first = find(0, meets);
    return {fill, receive, first == receive && depth == 1 ? first : first + 1, depth - 1};
  }

  /// The fewest fills that start after the stream's and before its receive, in any trip. Before the loop only those
  /// start that some trip will use.
  [[nodiscard]] int newer_fills(const Stream& stream) const {
    int fewest = std::numeric_limits<int>::max();
    for (int received = 0; received <= stream.ahead; ++received) {
      int count = 0;
      for (int trip = received - stream.ahead; trip <= received; ++trip) {
        for (const Stream& other : streams_) {
          const bool after = trip > received - stream.ahead || &other > &stream;
          const bool before = trip < received || other.start <= stream.receive;
          count += after && before && trip + other.ahead >= 0 ? 1 : 0;
        }
      }
      fewest = std::min(fewest, count);
    }
    return fewest;
  }

  /// The stream's fill for the trip `ahead` after `index`, if there will be such a trip.
  void start(Builder& builder, const Stream& stream, Value index, int ahead) {
    const Value trip = builder.apply(Opcode::add, index, ahead);
    Block program = arithmetic_;
    program.ops.push_back(stream.fill);
    std::map<Value, Value> renamed{{body_.arguments[0], trip}};
    builder.if_then(builder.apply(Opcode::less, {trip, loop_.operands[1]}), [&] {
      Block copy = clone(kernel_, program, renamed);
      for (Op& op : copy.ops) builder.append(std::move(op));
    });
    builder.block().ops.back().attributes.set("prefetch", 1);
  }

  Kernel& kernel_;
  Op& loop_;
  Block& body_;
  Block arithmetic_;  ///< What the body works out from the index and from outside alone.
  std::vector<Stream> streams_;
  int together_ = 0;  ///< How many receives open the body.
};

/// How far up among `earlier` an op may go: not past what it uses. A fill also keeps its place among fills, and stays
/// below the first meeting after its ring's last release, or if it waits in registers, below the last receive.
int highest_place(const std::vector<Op>& earlier, const Op& op, Value ring, const Slots& slots) {
  const bool in_registers = slots.waits_in_registers(ring);
  const auto frees_room = [&](const Op& at) {
    if (in_registers) return is(at, Opcode::receive, ring);
    return at.code == Opcode::release && slots.owner(at.operands[0]) == slots.owner(ring);
  };
  const auto is_used = [&](Value result) { return uses(op, result); };
  int highest = 0;
  int after_meeting = length(earlier);
  for (int place = length(earlier); place > 0; --place) {
    const Op& above = earlier[place - 1];
    if (ring && any_within(above, frees_room)) return std::max(highest, in_registers ? place : after_meeting);
    if (ring && any_within(above, [](const Op& at) { return at.code == Opcode::fill; }))
      highest = std::max(highest, place);
    if (std::any_of(above.results.begin(), above.results.end(), is_used)) highest = std::max(highest, place);
    if (above.code == Opcode::receive) after_meeting = place;
  }
  return highest;
}

bool prefetch_in(Kernel& kernel, const Slots& slots, Block& block) {
  bool changed = false;
  Block rotated;
  Builder builder(kernel, rotated);
  for (Op& op : std::exchange(block.ops, {})) {
    std::optional<Rotation> rotation;
    if (op.code == Opcode::for_range) rotation.emplace(kernel, slots, op);
    if (rotation && rotation->possible()) {
      rotation->apply(builder);
      changed = true;
    } else {
      for (Block& region : op.regions) changed |= prefetch_in(kernel, slots, region);
    }
    builder.append(std::move(op));
  }
  for (Op& op : rotated.ops) {
    const Value ring = filled_ring(op);
    const int place =
        ring || is_scalar_arithmetic(kernel, op) ? highest_place(block.ops, op, ring, slots) : length(block.ops);
    changed |= place != length(block.ops);
    block.ops.insert(block.ops.begin() + place, std::move(op));
  }
  return changed;
}

}  // namespace

bool prefetch_loads(Kernel& kernel, const target::Target& target) {
  if (target.copy_engine == target::CopyEngine::tensor || !prefetch_in(kernel, Slots(kernel), kernel.body))
    return false;
  remove_dead_code(kernel, target);
  return true;
}

}  // namespace warpkiln::passes
