// A `to_shared` makes all warps meet before it writes and after, so no warpgroup can run ahead of another. Through a
// ring each writes its rows as soon as it has them, and waits for the others' only when a dot needs them.
#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "ir/builder.h"
#include "passes/gpu/slots.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

/// The place of the await after which the tile written at `place` is not read. None if anything but started dots reads
/// it, or if its block has loops or branches, whose own tiles might need the same ring.
std::optional<int> end_of_use(const Block& block, int place) {
  if (std::ranges::any_of(block.ops, is_control)) return std::nullopt;
  Values views{block.ops[place].result()};
  int end = place;
  for (int later = place + 1; later < length(block.ops); ++later) {
    const Op& op = block.ops[later];
    if (std::ranges::none_of(views, [&](Value view) { return uses(op, view); })) continue;
    if (op.code == Opcode::transpose) {
      views.push_back(op.result());
    } else if (op.code == Opcode::start_dot) {
      end = awaited_at(block, later);
    } else {
      return std::nullopt;
    }
  }
  return end;
}

class Handovers {
 public:
  explicit Handovers(Kernel& kernel) : kernel_(kernel), declare_(kernel, declarations_) {}

  bool run() {
    rewrite(kernel_.body);
    kernel_.body.ops.insert(kernel_.body.ops.begin(), declarations_.ops.begin(), declarations_.ops.end());
    return !rings_.empty();
  }

 private:
  void rewrite(Block& block) {
    std::multimap<int, Op> added;  // By the place that they follow.
    int handed = 0;
    for (int place = 0; place < length(block.ops); ++place) {
      Op& op = block.ops[place];
      for (Block& region : op.regions) rewrite(region);
      const std::optional<int> end = op.code == Opcode::to_shared ? end_of_use(block, place) : std::nullopt;
      if (!end) continue;
      const Value tile = op.operands[0];
      const auto makes_tile = [&](const Op& at) { return std::ranges::count(at.results, tile) > 0; };
      const auto made = std::ranges::find_if(block.ops, makes_tile);
      if (made == block.ops.end()) continue;
      const Value ring = ring_for(kernel_.type(tile), handed++);
      added.emplace(made - block.ops.begin(), Op{Opcode::deposit, {ring, tile}});
      added.emplace(*end, Op{Opcode::release, {ring, op.result()}, {}, {{"read_by_threads", 0}}});
      op = {Opcode::receive, {ring}, op.results};
    }
    insert_after(block, added);
  }

  /// Loops that run one after another share their rings.
  Value ring_for(const Type& tile, int number) {
    Value& ring = rings_[{tile.element, tile.shape, number}];
    if (!ring) ring = declare_.value(Opcode::ring, {Kind::ring}, {}, {{"depth", 1}});
    return ring;
  }

  Kernel& kernel_;
  Block declarations_;
  Builder declare_;
  std::map<std::tuple<DType, Shape, int>, Value> rings_;
};

}  // namespace

bool hand_over_operands(Kernel& kernel, const target::Target& target) {
  const bool wanted = kernel.attributes.count_or("hand_over", 0) != 0;
  return wanted && target.matrix_unit == target::MatrixUnit::warpgroup && Handovers(kernel).run();
}

}  // namespace warpkiln::passes
