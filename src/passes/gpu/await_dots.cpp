#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "ir/builder.h"
#include "passes/gpu/homes.h"
#include "passes/gpu/slots.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

bool is_matrix_dot(const Op& op) { return op.code == Opcode::dot && op.attributes.count_or("matrix_unit", 0) != 0; }

class Awaiter {
 public:
  explicit Awaiter(Kernel& kernel) : kernel_(kernel), slots_(kernel), homes_(kernel), uses_(kernel.types.size()) {
    walk(kernel.body, [&](const Op& op) {
      for (const Value operand : op.operands) ++uses_[operand.id];
    });
  }

  bool run() {
    rewrite(kernel_.body);
    return changed_;
  }

 private:
  struct Started {
    Op dot;
    Value pending;  ///< None once a later dot has taken it over as its accumulator.
  };

  /// What is under way in one block. No dot stays in flight past the end of its block.
  struct State {
    std::deque<Started> in_flight;
    std::map<Value, Values> loaded;  ///< By ring, the slots so far.
  };

  void rewrite(Block& block) {
    Builder builder(kernel_, block);
    State state;
    for (Op& op : std::exchange(block.ops, {})) {
      int needed = length(state.in_flight);
      while (needed > 0 && !must_precede(state.in_flight[needed - 1].dot, op, state)) --needed;
      await_oldest(builder, state, needed);
      for (Block& region : op.regions) rewrite(region);
      if (const Value ring = ring_of(kernel_, op)) state.loaded[ring].push_back(op.result());
      if (is_matrix_dot(op)) {
        start(builder, state, std::move(op));
      } else {
        builder.append(std::move(op));
      }
    }
    await_oldest(builder, state, length(state.in_flight));
  }

  /// Whether `dot` must be done before `op`.
  bool must_precede(const Op& dot, const Op& op, State& state) const {
    if (op.code == Opcode::yield || op.code == Opcode::sync) return true;
    if (uses(op, dot.result())) return !chains(dot, op);
    const auto is_busy = [](const Op& at) {
      return at.code == Opcode::dot || at.code == Opcode::load || at.code == Opcode::sync;
    };
    if (is_control(op) && any_within(op, is_busy)) return true;
    if (const Value ring = ring_of(kernel_, op)) {
      const Values& loaded = state.loaded[ring];
      const int replaced = length(loaded) - slots_.depth(ring);
      return replaced >= 0 && slots_.reads(dot, loaded[replaced]);
    }
    // The op fills the registers that the dot is still reading.
    return std::any_of(op.results.begin(), op.results.end(),
                       [&](Value result) { return homes_.same(result, dot.operands[0]); });
  }

  [[nodiscard]] bool chains(const Op& first, const Op& second) const {
    return is_matrix_dot(second) && second.operands.size() == 3 && second.operands[2] == first.result() &&
           uses_[first.result().id] == 1;
  }

  void start(Builder& builder, State& state, Op dot) {
    Values operands = dot.operands;
    for (Started& earlier : state.in_flight) {
      if (chains(earlier.dot, dot)) operands[2] = std::exchange(earlier.pending, {});
    }
    const Value pending =
        builder.value(Opcode::start_dot, kernel_.type(dot.result()).with(Kind::pending), operands, dot.attributes);
    state.in_flight.push_back({std::move(dot), pending});
    changed_ = true;
  }

  static void await_oldest(Builder& builder, State& state, int count) {
    if (count == 0) return;
    Op await{Opcode::await};
    // A chain's registers are in flight until its last dot is done, so it is awaited whole.
    const auto chained = [](const Started& started) { return !started.pending; };
    if (std::any_of(state.in_flight.begin(), state.in_flight.begin() + count, chained)) count = length(state.in_flight);
    for (; count > 0; --count, state.in_flight.pop_front()) {
      if (chained(state.in_flight.front())) continue;
      await.operands.push_back(state.in_flight.front().pending);
      await.results.push_back(state.in_flight.front().dot.result());
    }
    await.attributes.set("in_flight", length(state.in_flight));
    builder.append(std::move(await));
  }

  Kernel& kernel_;
  Slots slots_;
  Homes homes_;
  std::vector<int> uses_;
  bool changed_ = false;
};

}  // namespace

bool await_dots(Kernel& kernel, const target::Target& target) {
  return target.matrix_unit == target::MatrixUnit::warpgroup && Awaiter(kernel).run();
}

}  // namespace warpkiln::passes
