// A narrowing and its widening are often far apart. Of a loop that sums in f16, `widen_dots` leaves
//
//   sum = for_range (carried) { yield narrow(dot(a, b, widen(carried))) }
//
// where the widening even comes first. So the pass finds every value on a path from a narrowing to a widening, along
// ops that only move values, and has those ops move f32 instead. Then each widening has its f32 source at hand.
#include <algorithm>
#include <utility>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

bool only_moves(const Op& op) { return only_views(op) || op.code == Opcode::broadcast; }

bool narrows(const Kernel& kernel, const Op& op) {
  return op.code == Opcode::convert && kernel.type(op.operands[0]).element == DType::f32 &&
         numeric::is_narrow_float(kernel.type(op.result()).element);
}

bool widens(const Kernel& kernel, const Op& op) {
  return op.code == Opcode::convert && numeric::is_narrow_float(kernel.type(op.operands[0]).element) &&
         kernel.type(op.result()).element == DType::f32;
}

/// By value: the values one step away.
using Graph = std::vector<Values>;

std::vector<bool> reached_from(Values pending, const Graph& graph) {
  std::vector<bool> reached(graph.size());
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!reached[value.id]) pending.insert(pending.end(), graph[value.id].begin(), graph[value.id].end());
    reached[value.id] = true;
  }
  return reached;
}

/// By value: whether it lies between a narrowing and a widening.
std::vector<bool> find_round_trips(const Kernel& kernel) {
  Graph forward(kernel.types.size());
  Graph backward(kernel.types.size());
  const auto link = [&](Value from, Value to) {
    forward[from.id].push_back(to);
    backward[to.id].push_back(from);
  };
  Values narrowed;
  Values widened;
  walk(kernel.body, [&](const Op& op) {
    if (narrows(kernel, op)) narrowed.push_back(op.result());
    if (widens(kernel, op)) widened.push_back(op.operands[0]);
    for (int index = 0; index < length(op.results); ++index) {
      const Value result = op.results[index];
      if (op.code == Opcode::load) continue;
      for (const Block& region : op.regions) link(of_result(region.ops.back().operands, op, index), result);
      if (only_moves(op) || is_loop(op)) link(of_result(op.operands, op, index), result);
      // A loop's result stands for all that the loop carries in that place.
      if (is_loop(op)) link(result, of_result(op.regions[0].arguments, op, index));
    }
  });
  std::vector<bool> between = reached_from(narrowed, forward);
  const std::vector<bool> before_widening = reached_from(widened, backward);
  for (int id = 0; id < length(between); ++id) between[id] = between[id] && before_widening[id];
  return between;
}

class Rewriter {
 public:
  Rewriter(Kernel& kernel, std::vector<bool> on_trip)
      : kernel_(kernel), on_trip_(std::move(on_trip)), wide_(on_trip_.size()), same_as_(on_trip_.size()) {}

  /// `owner` is the op whose region the block is.
  void rewrite(Block& block, const Op* owner) {
    Builder builder(kernel_, block);
    std::vector<Op> ops = std::exchange(block.ops, {});
    if (owner != nullptr && is_loop(*owner)) {
      for (const int index : trips_of(*owner)) define_wide(of_result(block.arguments, *owner, index), block.ops);
    }
    for (Op& op : ops) {
      for (Value& operand : op.operands) {
        if (same_as_[operand.id]) operand = same_as_[operand.id];
      }
      if (op.code == Opcode::yield) {
        for (const int index : trips_of(*owner)) use_wide(of_result(op.operands, *owner, index), builder);
      }
      rewrite(std::move(op), builder);
    }
  }

 private:
  void rewrite(Op op, Builder& builder) {
    if (widens(kernel_, op) && on_trip_[op.operands[0].id]) {
      same_as_[op.result().id] = wide_[op.operands[0].id];
      return;
    }
    if (narrows(kernel_, op)) {
      wide_[op.result().id] = op.operands[0];
      return builder.append(std::move(op));
    }
    for (Block& region : op.regions) rewrite(region, &op);
    std::vector<Op> narrowings;
    for (const int index : trips_of(op)) {
      if (only_moves(op) || is_loop(op)) use_wide(of_result(op.operands, op, index), builder);
      define_wide(op.results[index], narrowings);
    }
    builder.append(std::move(op));
    for (Op& narrowing : narrowings) builder.append(std::move(narrowing));
  }

  /// Which of the op's results are to become f32.
  [[nodiscard]] std::vector<int> trips_of(const Op& op) const {
    std::vector<int> indices;
    for (int index = 0; index < length(op.results); ++index) {
      if (on_trip_[op.results[index].id]) indices.push_back(index);
    }
    return indices;
  }

  void use_wide(Value& use, Builder& builder) const {
    use = wide_[use.id] ? wide_[use.id] : builder.convert(use, DType::f32);
  }

  /// The old value lives on as a narrowing of the new, for the uses that want it narrow.
  void define_wide(Value& definition, std::vector<Op>& narrowings) {
    const Value narrow = std::exchange(definition, kernel_.make_value(kernel_.type(definition).with(DType::f32)));
    wide_[narrow.id] = definition;
    narrowings.push_back({Opcode::convert, {definition}, {narrow}});
  }

  Kernel& kernel_;
  // By value.
  std::vector<bool> on_trip_;
  Values wide_;
  Values same_as_;
};

}  // namespace

bool remove_round_trips(Kernel& kernel, const target::Target& target) {
  std::vector<bool> on_trip = find_round_trips(kernel);
  if (std::find(on_trip.begin(), on_trip.end(), true) == on_trip.end()) return false;
  Rewriter(kernel, std::move(on_trip)).rewrite(kernel.body, nullptr);
  remove_dead_code(kernel, target);
  return true;
}

}  // namespace warpkiln::passes
