#include <map>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "numeric/fp8.h"
#include "passes/gpu/slots.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "target/fp8_operands.h"
#include "target/fragments.h"
#include "target/wave_fragments.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

Type shared_type(const Type& tile) { return tile.with(Kind::shared).with(target::shared_layout(tile)); }

class Stager {
 public:
  Stager(Kernel& kernel, const target::Target& target) : kernel_(kernel), target_(target) {
    const std::vector<const Op*> defined_by = definitions(kernel);
    walk(kernel.body, [&](const Op& op) {
      if (op.code == Opcode::dot && target.matrix_unit == target::MatrixUnit::wave) note_directions(op, defined_by);
      const Value ring = ring_of(kernel, op);
      if (!ring) return;
      if (!engine_can_load(op) && target::fits_panels(kernel.type(op.result()))) filled_by_threads_.insert(ring);
    });
  }

  void rewrite(Builder& builder, Op op) {
    if (ring_of(kernel_, op) && kernel_.type(op.result()).is_tile()) return stage_load(builder, std::move(op));
    if (op.code == Opcode::dot) return stage_dot(builder, std::move(op));
    if (op.code == Opcode::unpack) {
      // Each thread then reads just the codes that it needs.
      const Origin origin = origin_of(op.operands[0]);
      if (kernel_.type(origin.tile).kind == Kind::shared && !origin.transposed) op.operands[0] = origin.tile;
    } else if (op.code == Opcode::convert && numeric::is_fp8(kernel_.type(op.operands[0]).element)) {
      op.operands[0] = read_transposed(builder, op.operands[0]);
    } else if (op.code == Opcode::in_registers) {
      op.code = Opcode::convert_layout;  // To the same layout: it only hides where the tile came from.
      if (target_.wave.replicated) return hold_replicated(builder, std::move(op));
    } else if (op.code == Opcode::transpose || op.code == Opcode::convert_layout) {
      Origin origin = origin_of(op.operands[0]);
      origin.transposed ^= op.code == Opcode::transpose;
      origins_[op.result()] = origin;
      if (op.code == Opcode::convert_layout && kernel_.type(op.result()).shape[1] == 1) {
        // A row that was loaded only to become a column.
        const Value column = read_transposed(builder, op.result());
        if (column != op.result()) op.operands[0] = column;
      }
    }
    builder.append(std::move(op));
  }

 private:
  /// Where a tile's elements first were. In shared memory a transpose costs nothing, so it is best done there.
  struct Origin {
    Value tile;
    bool transposed = false;
  };

  [[nodiscard]] Origin origin_of(Value tile) const {
    const auto found = origins_.find(tile);
    return found == origins_.end() ? Origin{tile} : found->second;
  }

  [[nodiscard]] int warps() const { return kernel_.attributes.count("warps"); }

  [[nodiscard]] bool engine_can_load(const Op& load) const {
    const bool is_mover = target_.copy_engine == target::CopyEngine::mover;
    const bool moves_boxes = is_mover || target_.copy_engine == target::CopyEngine::tensor;
    if (is_mover && kernel_.type(load.result()).shape[0] % warps() != 0) return false;
    return suits_copy_engines(kernel_.type(load.operands[0])) && !(moves_boxes && has_finder(load));
  }

  void note_directions(const Op& dot, const std::vector<const Op*>& defined_by) {
    if (!target::fits_matrix_unit(target_, kernel_.type(dot.operands[0]), kernel_.type(dot.operands[1]), warps()))
      return;
    for (const int side : {0, 1}) {
      bool down = side == 1;
      const Op* source = defined_by[dot.operands[side].id];
      while (source != nullptr && (source->code == Opcode::transpose || source->code == Opcode::convert_layout)) {
        down ^= source->code == Opcode::transpose;
        source = defined_by[source->operands[0].id];
      }
      if (down && source != nullptr && ring_of(kernel_, *source)) read_down_.insert(source->result());
    }
  }

  /// The tile is replicated once here, and not in each dot. That is dead code if no dot takes it as its `a`.
  void hold_replicated(Builder& builder, Op op) {
    const Value tile = op.result();
    builder.append(std::move(op));
    const Type& type = kernel_.type(tile);
    replicas_[tile] = builder.value(Opcode::convert_layout,
                                    type.with(target::wave_a_layout(target_, type.extents(), warps())), {tile});
  }

  /// The transpose of a slot is read from there in its own layout, which spares it a second trip through shared memory.
  Value read_transposed(Builder& builder, Value tile) const {
    const Origin origin = origin_of(tile);
    if (!origin.transposed || kernel_.type(origin.tile).kind != Kind::shared) return tile;
    return builder.value(Opcode::from_shared, kernel_.type(tile), {in_shared(builder, tile, {}, false)});
  }

  /// A warpgroup also takes just 8 columns, if each lies in a row of shared memory.
  [[nodiscard]] bool fits_matrix_unit(const Type& a, Value b) const {
    Type padded = kernel_.type(b);
    if (target_.matrix_unit == target::MatrixUnit::warpgroup && padded.shape[1] == 8 && origin_of(b).transposed)
      padded.shape[1] = target::fragment_extent;
    return target::fits_matrix_unit(target_, a, padded, warps());
  }

  /// TMA can also bring one row, as it lies.
  [[nodiscard]] bool fits_a_slot(const Op& load) const {
    const Type& tile = kernel_.type(load.result());
    if (tile.shape[0] != 1) return target::fits_panels(tile);
    return target_.copy_engine == target::CopyEngine::tensor && engine_can_load(load) &&
           !filled_by_threads_.contains(load.operands.back()) && target::panel_bytes(tile) >= 16 &&
           tile.shape[1] <= 256;
  }

  void stage_load(Builder& builder, Op load) {
    const Value tile = load.result();
    if (!fits_a_slot(load)) {
      load.operands.pop_back();
      return builder.append(std::move(load));
    }
    // All loads of a ring go the same way, since its barriers count on it.
    const bool by_engine = !filled_by_threads_.contains(load.operands.back());
    Attributes attributes{{"by_engine", by_engine ? 1 : 0}};
    Type type = shared_type(kernel_.type(tile));
    if (by_engine) {
      type = type.with(target::slot_layout(target_, type, read_down_.contains(tile)));
      if (read_down_.contains(tile)) attributes.set("read_down", 1);
      if (target_.copy_engine == target::CopyEngine::registers) attributes.set("through_registers", 1);
    }
    const Value slot = builder.values(Opcode::load, {type}, load.operands, attributes, std::move(load.regions))[0];
    builder.append({Opcode::from_shared, {slot}, {tile}});  // Dead, if only dots use the tile.
    origins_[tile] = {slot};
  }

  void stage_dot(Builder& builder, Op dot) {
    const Type& a = kernel_.type(dot.operands[0]);
    const Type& b = kernel_.type(dot.operands[1]);
    const bool matrix_unit = fits_matrix_unit(a, dot.operands[1]) || target::multiplies_fp8(target_, a, b, warps());
    dot.attributes.set("matrix_unit", matrix_unit ? 1 : 0);
    // A dot that is done when its op ends leaves its buffers to the next.
    const bool in_background = matrix_unit && target_.matrix_unit == target::MatrixUnit::warpgroup;
    const auto buffer = [&](int side) { return in_background ? Attributes{} : Attributes{{"buffer", side}}; };
    const Origin left = origin_of(dot.operands[0]);
    // A transpose goes through shared memory in any case, and a warpgroup can read 16-bit elements across from there.
    const bool stays_there = in_background && left.transposed && !numeric::is_fp8(a.element);
    if (!matrix_unit || stays_there || kernel_.type(left.tile).kind == Kind::shared) {
      dot.operands[0] = in_shared(builder, dot.operands[0], buffer(0), false);
    }
    if (replicas_.contains(dot.operands[0])) dot.operands[0] = replicas_.at(dot.operands[0]);
    dot.operands[1] = in_shared(builder, dot.operands[1], buffer(1), matrix_unit);
    builder.append(std::move(dot));
  }

  Value in_shared(Builder& builder, Value tile, const Attributes& buffer, bool in_fragments) const {
    if (kernel_.type(tile).kind == Kind::shared) return tile;
    auto [source, transposed] = origin_of(tile);
    if (kernel_.type(source).is_tile()) {
      Type type = shared_type(kernel_.type(source));
      // Where no read can transpose, the fragments of `b` must lie as they do in a ring.
      if (in_fragments && target_.copy_engine == target::CopyEngine::registers) {
        type = type.with(target::slot_layout(target_, type, !transposed));
      }
      source = builder.value(Opcode::to_shared, type, {source}, buffer);
    }
    if (!transposed) return source;
    const Type view = kernel_.type(tile).with(Kind::shared).with(layout::transpose(*kernel_.type(source).layout));
    return builder.value(Opcode::transpose, view, {source});
  }

  Kernel& kernel_;
  const target::Target& target_;
  std::set<Value> filled_by_threads_;
  std::map<Value, Origin> origins_;
  std::set<Value> read_down_;  ///< Loaded tiles whose columns are a dot's contraction.
  std::map<Value, Value> replicas_;
};

}  // namespace

bool stage_operands(Kernel& kernel, const target::Target& target) {
  Stager stager(kernel, target);
  rewrite_ops(kernel, kernel.body, [&](Builder& builder, Op op) { stager.rewrite(builder, std::move(op)); });
  remove_dead_code(kernel, target);
  return true;
}

}  // namespace warpkiln::passes
