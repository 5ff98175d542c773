// With a tall `a` outside a loop and `b` loaded inside it, the row sums of dot(a, transpose(b)) move every element of
// each `b`, and add lanes to lanes. Turned over, as dot(b, transpose(a)), the same program transposes `a` once, takes
// `b` as it lies, and adds whole vectors.
#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "ir/builder.h"
#include "passes/cpu/vectorise/dot.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

/// How many times a loop is taken to run.
constexpr double usual_trips = 16;
/// Of transposing one vector's worth of elements, where other ops on a vector cost 1.
constexpr double transpose_cost = 8;

/// A tile as the program made it, or turned over.
using Side = std::pair<Value, bool>;

/// The block argument or result that takes an operand's value, or else the op's own tile. Nothing if the op has none.
Value receiver(const Op& op, const Op* parent, int operand) {
  const auto result = [](const Op& of, int index) { return index < 0 ? Value{} : of.results[index]; };
  switch (op.code) {
    case Opcode::for_range: return result(op, operand - 2);
    case Opcode::while_loop: return result(op, operand - 1);
    case Opcode::yield: return result(*parent, parent->code == Opcode::while_loop ? operand - 1 : operand);
    case Opcode::if_any: return op.operands[0];
    case Opcode::unpack: return {};
    default: return op.results.empty() ? Value{} : op.result();
  }
}

/// Sorts the tiles into groups that must lie the same way, and chooses which groups to turn over.
class Orientation {
 public:
  Orientation(const ir::Kernel& kernel, int lanes)
      : kernel_(kernel), lanes_(lanes), tiles_(kernel.types.size()), turned_(kernel.types.size()) {
    for (int id = 0; id < length(tiles_); ++id) tiles_[id] = {.source = {{id}, false}, .group = id};
    survey(kernel.body, nullptr, 1);
    for (Tile& tile : tiles_) tile.group = find_group(tile.group);
    descend();
  }

  [[nodiscard]] bool turns_any() const { return std::find(turned_.begin(), turned_.end(), true) != turned_.end(); }
  [[nodiscard]] bool is_turned(Value tile) const { return tile && turned_[tiles_[tile.id].group]; }
  /// Whether the tile costs nothing to make again, either way round.
  [[nodiscard]] bool is_free(Value tile) const { return tiles_[tile.id].free; }

  /// What stands in for `tile` as an operand that goes to `receiver`.
  [[nodiscard]] Side side(Value tile, Value receiver) const {
    const auto& [source, transposed] = tiles_[tile.id].source;
    return {source, transposed != is_turned(receiver)};
  }

  [[nodiscard]] std::set<Side> wanted_sides() const {
    std::set<Side> sides;
    for (const Use& use : uses_) sides.insert(side(use.op->operands[use.operand], use.receiver));
    return sides;
  }

 private:
  struct Tile {
    Side source;  ///< What it is, behind any transposes.
    int group = 0;
    bool free = false;
    bool loaded = false;  ///< Or unpacked: it can be made only one way round.
    double trips = 0;     ///< How often it is made.
  };

  struct Use {
    const Op* op;
    int operand;
    Value receiver;
    double trips;
  };

  [[nodiscard]] bool is_tile(Value value) const { return kernel_.type(value).is_tile(); }

  int find_group(int id) {
    while (tiles_[id].group != id) id = tiles_[id].group = tiles_[tiles_[id].group].group;
    return id;
  }

  void join(Value tile, Value other) {
    const Tile& joined = tiles_[tile.id];
    if (joined.free || joined.loaded || joined.source.first != tile) return;
    tiles_[find_group(tile.id)].group = find_group(other.id);
  }

  void survey(const ir::Block& block, const Op* parent, double trips) {
    for (const Op& op : block.ops) {
      if (only_views(op)) {
        const auto& [source, transposed] = tiles_[op.operands[0].id].source;
        tiles_[op.result().id].source = {source, transposed != (op.code == Opcode::transpose)};
        continue;
      }
      survey_results(op, trips);
      for (int operand = 0; operand < length(op.operands); ++operand) {
        if (!is_tile(op.operands[operand])) continue;
        const Value to = receiver(op, parent, operand);
        uses_.push_back({&op, operand, to, trips});
        if (to && !(op.code == Opcode::dot && operand < 2)) join(op.operands[operand], to);
      }
      const bool loops = is_loop(op);
      if (loops) survey_carried(op, trips * usual_trips);
      for (const ir::Block& region : op.regions) survey(region, &op, loops ? trips * usual_trips : trips);
    }
  }

  void survey_results(const Op& op, double trips) {
    for (const Value result : op.results) {
      if (!is_tile(result)) continue;
      Tile& tile = tiles_[result.id];
      tile.trips = trips;
      tile.loaded = op.code == Opcode::load || op.code == Opcode::unpack;
      tile.free = op.operands.empty() ? op.regions.empty() : op.code == Opcode::broadcast && !is_tile(op.operands[0]);
      if (!tile.loaded && !tile.free) movable_.push_back(result);
    }
  }

  void survey_carried(const Op& loop, double trips) {
    for (int index = 0; index < length(loop.results); ++index) {
      const Value carried = of_result(loop.regions[0].arguments, loop, index);
      tiles_[carried.id].trips = trips;
      join(carried, loop.results[index]);
    }
  }

  [[nodiscard]] std::array<int, 2> extents(Value tile, bool turned) const {
    const ir::Shape& shape = kernel_.type(tile).shape;
    return {shape[turned ? 1 : 0], shape[turned ? 0 : 1]};
  }

  [[nodiscard]] double vectors(Value tile, bool turned) const {
    const auto [rows, columns] = extents(tile, turned);
    return static_cast<double>(rows) * divide_up(columns, lanes_);
  }

  /// The work that an op does with one operand. `moved` gathers the tiles that must be transposed in memory for it.
  double cost(const Use& use, std::set<Value>& moved) const {
    const Op& op = *use.op;
    const Value operand = op.operands[use.operand];
    const bool turned = is_turned(use.receiver);
    const auto [source, wanted] = side(operand, use.receiver);
    const bool as_made = is_free(source) || wanted == is_turned(source);
    const double shuffles = 2.0 * std::countr_zero(static_cast<unsigned>(lanes_));

    double work = vectors(operand, turned);
    if (op.code == Opcode::dot && use.operand < 2) {
      // The left factor is read a scalar at a time, which suits any order.
      if (use.operand == (turned ? 1 : 0)) return 0;
      const auto [rows, columns] = extents(op.result(), turned);
      const int depth = extents(operand, turned)[0];
      if (!as_made && cpu::sums_along_vectors(rows, depth, lanes_)) {
        return static_cast<double>(rows) * columns * (divide_up(depth, lanes_) + 3);
      }
      work = vectors(op.result(), turned) * depth;
    } else if (op.code == Opcode::reduce) {
      const auto [rows, columns] = extents(op.result(), turned);
      if (columns < std::min(lanes_, extents(operand, turned)[1])) work += rows * shuffles;
    }
    if (!as_made) moved.insert(source);
    return work;
  }

  [[nodiscard]] double cost() const {
    double total = 0;
    std::set<Value> moved;
    for (const Use& use : uses_) total += use.trips * cost(use, moved);
    for (const Value tile : moved)
      total += tiles_[tile.id].trips * transpose_cost * kernel_.type(tile).count() / lanes_;
    return total;
  }

  /// Turns over one group after another, for as long as that helps.
  void descend() {
    std::set<int> groups;
    for (const Value tile : movable_) groups.insert(tiles_[tile.id].group);
    double best = cost();
    for (bool improved = true; improved;) {
      improved = false;
      for (const int group : groups) {
        turned_[group].flip();
        const double trial = cost();
        if (trial < best) {
          best = trial;
          improved = true;
        } else {
          turned_[group].flip();
        }
      }
    }
  }

  const ir::Kernel& kernel_;
  int lanes_;
  std::vector<Tile> tiles_;
  std::vector<bool> turned_;  ///< By group.
  std::vector<Use> uses_;
  ir::Values movable_;
};

class Rewriter {
 public:
  Rewriter(ir::Kernel& kernel, const Orientation& orientation)
      : kernel_(kernel), orientation_(orientation), wanted_(orientation.wanted_sides()) {}

  ir::Block rewrite(const ir::Block& block, const Op* parent) {
    ir::Block fresh{block.arguments};
    ir::Builder builder(kernel_, fresh);
    for (const Value argument : block.arguments) offer(builder, argument);
    for (const Op& op : block.ops) {
      if (only_views(op)) continue;
      if (op.results.size() == 1 && orientation_.is_free(op.result())) {
        remake(builder, op);
        continue;
      }
      builder.append(rewrite(op, parent));
      for (const Value result : op.results) offer(builder, result);
    }
    return fresh;
  }

 private:
  Op rewrite(const Op& op, const Op* parent) {
    Op fresh{op.code, op.operands, op.results, op.attributes};
    for (int index = 0; index < length(op.operands); ++index) {
      if (!kernel_.type(op.operands[index]).is_tile()) continue;
      fresh.operands[index] = made_.at(orientation_.side(op.operands[index], receiver(op, parent, index)));
    }
    if (op.code == Opcode::dot && orientation_.is_turned(op.result())) std::swap(fresh.operands[0], fresh.operands[1]);
    for (const ir::Block& region : op.regions) fresh.regions.push_back(rewrite(region, &op));
    return fresh;
  }

  [[nodiscard]] ir::Type transposed(Value tile) const {
    const ir::Type& type = kernel_.type(tile);
    return ir::tile_type(type.element, type.shape[1], type.shape[0]);
  }

  /// Makes a tile that has just been defined available each way round that it is wanted.
  void offer(ir::Builder& builder, Value tile) {
    if (!kernel_.type(tile).is_tile()) return;
    const bool turned = orientation_.is_turned(tile);
    if (turned) kernel_.type(tile) = transposed(tile);
    made_[{tile, turned}] = tile;
    if (wanted_.contains({tile, !turned})) {
      made_[{tile, !turned}] = builder.value(Opcode::transpose, transposed(tile), {tile});
    }
  }

  void remake(ir::Builder& builder, const Op& op) {
    const Value tile = op.result();
    if (wanted_.contains({tile, false})) {
      builder.append(op);
      made_[{tile, false}] = tile;
    }
    if (wanted_.contains({tile, true})) {
      ir::Attributes attributes = op.attributes;
      if (op.code == Opcode::iota) attributes.set("axis", 1 - attributes.integer("axis"));
      made_[{tile, true}] = builder.value(op.code, transposed(tile), op.operands, std::move(attributes));
    }
  }

  ir::Kernel& kernel_;
  const Orientation& orientation_;
  std::set<Side> wanted_;
  std::map<Side, Value> made_;
};

}  // namespace

bool orient_tiles(ir::Kernel& kernel, const target::Target& target) {
  const Orientation orientation(kernel, cpu::vector_lanes(target));
  if (!orientation.turns_any()) return false;
  kernel.body = Rewriter(kernel, orientation).rewrite(kernel.body, nullptr);
  return true;
}

}  // namespace warpkiln::passes
