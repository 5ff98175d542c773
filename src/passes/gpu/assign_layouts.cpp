// A tile's layout follows from its shape alone, so elementwise ops, loops and chained dots never need a conversion. The
// few ops that give or want another layout get one on either side.
#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "support/error.h"
#include "target/fragments.h"
#include "target/wave_fragments.h"

namespace warpkiln::passes {
namespace {

using namespace ir;
using layout::Layout;

/// The layout that goes with each shape.
class Shapes {
 public:
  Shapes(const Kernel& kernel, const target::Target& target)
      : target_(target),
        warps_(kernel.attributes.count("warps")),
        spreads_(kernel.attributes.count_or("spread_rows", 0) != 0 &&
                 target.matrix_unit == target::MatrixUnit::warpgroup) {
    walk(kernel.body, [&](const Op& op) {
      if (op.code == Opcode::dot) rows_of_dots_.insert(kernel.type(op.result()).shape[0]);
    });
  }

  [[nodiscard]] Layout layout_for(layout::Point extents) const {
    const bool spread = spreads_ && target::can_spread(extents[0], warps_) && !rows_of_dots_.contains(extents[0]);
    return spread ? target::spread_layout(extents, warps_) : target::register_layout(target_, extents, warps_);
  }

 private:
  const target::Target& target_;
  int warps_;
  bool spreads_;
  std::set<int> rows_of_dots_;
};

Value in_layout(Builder& builder, Value tile, Layout wanted) {
  if (layout::equivalent(*builder.type(tile).layout, wanted)) return tile;
  return builder.value(Opcode::convert_layout, builder.type(tile).with(std::move(wanted)), {tile});
}

/// Appends an op whose result comes out in the layout `given`, and returns the tile in that layout.
Value append_giving(Builder& builder, Op op, Layout given) {
  const Value result = op.result();
  if (layout::equivalent(*builder.type(result).layout, given)) {
    builder.append(std::move(op));
    return result;
  }
  const Value made = builder.value(op.code, builder.type(result).with(std::move(given)), op.operands, op.attributes);
  builder.append({Opcode::convert_layout, {made}, {result}});
  return made;
}

void lay_out_reduce(Builder& builder, Op op, const Shapes& shapes) {
  const layout::Point from = builder.type(op.operands[0]).extents();
  const layout::Point to = builder.type(op.result()).extents();
  // A reduction stays within each warp, so for one down the columns the warps must share out the columns.
  if (to[0] != from[0]) {
    op.operands[0] = in_layout(builder, op.operands[0], layout::transpose(shapes.layout_for({from[1], from[0]})));
  }
  // A fragment of 16 columns cannot be cut after 24, so then the operand is laid out as copies of the result.
  if (!layout::can_fold(*builder.type(op.operands[0]).layout, to)) {
    const int axis = to[0] != from[0] ? 0 : 1;
    Layout copies = shapes.layout_for({to[1 - axis], to[axis]});
    copies.registers.repeats.push_back({from[axis] / to[axis], {0, to[axis]}});
    op.operands[0] = in_layout(builder, op.operands[0], axis == 0 ? layout::transpose(copies) : copies);
  }
  Layout folded = layout::fold(*builder.type(op.operands[0]).layout, to);
  append_giving(builder, std::move(op), std::move(folded));
}

enum class StoreRoute : std::uint8_t {
  direct,
  by_rows,    ///< Each warp holds strips of rows, and hands them to TMA.
  by_panels,  ///< Of a transpose. Each warpgroup holds one panel of columns, which TMA stores as one box.
};

StoreRoute route_of(const Builder& builder, const Op& store, bool transposed, const target::Target& target, int warps) {
  constexpr int step = target::fragment_extent;
  const Type& tile = builder.type(store.operands.back());
  const auto [rows, columns] = tile.extents();
  const bool adds = store.attributes.has("adds");
  if (store.attributes.count_or("staged", 0) == 0 || target.copy_engine != target::CopyEngine::tensor ||
      (numeric::bytes(tile.element) != 2 && !adds) || !suits_copy_engines(builder.type(store.operands[0])) ||
      has_finder(store) || rows % step != 0 || columns % step != 0) {
    return StoreRoute::direct;
  }
  const bool in_groups = warps % target::warps_in_group == 0 && warps <= 16;
  if (transposed && !adds && in_groups && columns == step * warps && rows <= 256) return StoreRoute::by_panels;
  return rows % (step * warps) == 0 ? StoreRoute::by_rows : StoreRoute::direct;
}

/// `turned` is the tile as a transpose gave it, if one did. To store that saves a trip through shared memory.
void lay_out_store(Builder& builder, Op op, Value turned, const target::Target& target, int warps) {
  const StoreRoute route = route_of(builder, op, static_cast<bool>(turned), target, warps);
  const bool staged = route != StoreRoute::direct;
  require(staged || !op.attributes.has("adds"),
          "a store that adds needs TMA, an aligned tensor and 16 x 16 elements for each warp");
  if (turned && route != StoreRoute::by_rows) op.operands.back() = turned;
  if (!staged) op.attributes = {};
  if (route == StoreRoute::by_panels) {
    const auto is_turned = [](const Op& earlier) { return earlier.attributes.has("turned"); };
    op.attributes.set("turned", std::ranges::count_if(builder.block().ops, is_turned));
  }
  const Type& tile = builder.type(op.operands.back());
  const int bytes = numeric::bytes(tile.element);
  const int alignment = builder.type(op.operands[0]).alignment;
  // Narrow elements come in runs too short to fill a 32-byte sector of memory.
  if (!staged && bytes < 4 && alignment > 0) {
    const int wanted = std::min(alignment, target.vector_bytes / bytes);
    op.operands.back() = in_layout(builder, op.operands.back(), layout::with_longer_runs(*tile.layout, wanted));
  }
  builder.append(std::move(op));
}

/// Tiles of u8 and f64 can be `fetched` from a tensor, and then converted or compared.
void lay_out_values(Kernel& kernel, const Values& values, const Shapes& shapes, bool fetched = false) {
  for (const Value value : values) {
    Type& type = kernel.type(value);
    if (!type.is_tile()) continue;
    const bool only_fetched = type.element == DType::u8 || type.element == DType::f64;
    require(only_fetched ? fetched : type.element != DType::e2m1 && type.element != DType::e8m0,
            "tiles of {} are not built yet on GPUs", numeric::name(type.element));
    type = type.with(shapes.layout_for(type.extents()));
  }
}

}  // namespace

bool assign_layouts(Kernel& kernel, const target::Target& target) {
  const int warps = kernel.attributes.count("warps");
  const Shapes shapes(kernel, target);
  walk(kernel.body, [&](const Op& op) {
    lay_out_values(kernel, op.results, shapes,
                   op.code == Opcode::gather || op.code == Opcode::load || op.code == Opcode::in_registers);
    for (const Block& region : op.regions) lay_out_values(kernel, region.arguments, shapes);
  });
  std::map<Value, Value> as_transposed;  // A transpose's result, before it gets the layout of its shape.
  rewrite_ops(kernel, kernel.body, [&](Builder& builder, Op op) {
    if (op.code == Opcode::reduce) return lay_out_reduce(builder, std::move(op), shapes);
    if (op.code == Opcode::store) {
      const auto found = as_transposed.find(op.operands.back());
      return lay_out_store(builder, std::move(op), found == as_transposed.end() ? Value() : found->second, target,
                           warps);
    }
    if (op.code == Opcode::transpose) {
      Layout transposed = layout::transpose(*kernel.type(op.operands[0]).layout);
      const Value result = op.result();
      as_transposed[result] = append_giving(builder, std::move(op), std::move(transposed));
      return;
    }
    if (op.code == Opcode::convert && as_transposed.contains(op.operands[0])) {
      // Dead, unless it is stored.
      as_transposed[op.result()] = builder.convert(as_transposed.at(op.operands[0]), kernel.type(op.result()).element);
    }
    if (op.code == Opcode::broadcast && kernel.type(op.operands[0]).is_tile()) {
      const Layout source = layout::fold(*kernel.type(op.result()).layout, kernel.type(op.operands[0]).extents());
      op.operands[0] = in_layout(builder, op.operands[0], source);
    }
    builder.append(std::move(op));
  });
  return true;
}

}  // namespace warpkiln::passes
