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
#include <algorithm>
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
    std::set<Value> varying(body_.arguments.begin() + 1, body_.arguments.end());
    std::set<Value> rings;
    for (const Op& op : body_.ops) {
      const bool known =
          std::none_of(op.operands.begin(), op.operands.end(), [&](Value at) { return varying.contains(at); });
      if (known && is_scalar_arithmetic(kernel, op)) {
        arithmetic_.ops.push_back(op);
        continue;
      }
      varying.insert(op.results.begin(), op.results.end());
      if (!any_within(op, [](const Op& at) { return at.code == Opcode::fill; })) continue;
      if (op.code != Opcode::fill || !known || !rings.insert(op.operands.back()).second) {
        streams_.clear();
        return;
      }
      streams_.push_back(plan(op, slots.depth(op.operands.back())));
    }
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
    Builder inside(kernel_, body_);
    int place = 0;
    for (Op& op : std::exchange(body_.ops, {})) {
      for (const Stream& stream : streams_) {
        if (stream.start == place) start(inside, stream, body_.arguments[0], stream.ahead);
        if (stream.receive == place) op.attributes.set("in_flight", newer_fills(stream));
      }
      if (op.code != Opcode::fill) inside.append(std::move(op));
      ++place;
    }
  }

 private:
  [[nodiscard]] Stream plan(const Op& fill, int depth) const {
    const auto find = [&](int from, const auto& holds) {
      return static_cast<int>(std::find_if(body_.ops.begin() + from, body_.ops.end(), holds) - body_.ops.begin());
    };
    const auto meets = [](const Op& op) { return op.code == Opcode::receive; };
    const int receive = find(0, [&](const Op& op) { return is(op, Opcode::receive, fill.operands.back()); });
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
};

/// How far up among `earlier` an op may go: not past what it uses. A fill also keeps its place among fills, and stays
/// below the first meeting after its ring's last release.
int highest_place(const std::vector<Op>& earlier, const Op& op, Value ring) {
  const auto is_used = [&](Value result) { return uses(op, result); };
  int highest = 0;
  int after_meeting = length(earlier);
  for (int place = length(earlier); place > 0; --place) {
    const Op& above = earlier[place - 1];
    if (ring && any_within(above, [&](const Op& at) { return is(at, Opcode::release, ring); })) {
      return std::max(highest, after_meeting);
    }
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
    const int place = ring || is_scalar_arithmetic(kernel, op) ? highest_place(block.ops, op, ring) : length(block.ops);
    changed |= place != length(block.ops);
    block.ops.insert(block.ops.begin() + place, std::move(op));
  }
  return changed;
}

}  // namespace

bool prefetch_loads(Kernel& kernel, const target::Target& target) {
  if (target.copy_engine != target::CopyEngine::threads || !prefetch_in(kernel, Slots(kernel), kernel.body))
    return false;
  remove_dead_code(kernel, target);
  return true;
}

}  // namespace warpkiln::passes
