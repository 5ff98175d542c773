// This file follows the program's control flow and hands out buffers. The loops themselves are built in vectorise/.
#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "passes/cpu/vectorise/dot.h"
#include "passes/cpu/vectorise/lookahead.h"
#include "passes/cpu/vectorise/reduce.h"
#include "passes/cpu/vectorise/tiles.h"
#include "passes/cpu/vectorise/transfer.h"
#include "passes/cpu/vectorise/unpack.h"
#include "passes/gather.h"
#include "passes/native_ops.h"
#include "passes/passes.h"
#include "passes/scatter.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace cpu;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

/// `once` means nothing to one thread.
void inline_once(ir::Kernel& kernel) {
  std::map<Value, Value> same_as;
  ir::rewrite_ops(kernel, kernel.body, [&](ir::Builder& builder, Op op) {
    if (op.code != Opcode::once) return builder.append(std::move(op));
    std::vector<Op>& inside = op.regions[0].ops;
    for (int index = 0; index < length(op.results); ++index) same_as[op.results[index]] = inside.back().operands[index];
    inside.pop_back();
    for (Op& inner : inside) builder.append(std::move(inner));
  });
  ir::walk_and_edit(kernel.body, [&](Op& op) {
    for (Value& operand : op.operands) {
      while (same_as.contains(operand)) operand = same_as.at(operand);
    }
  });
}

class Vectoriser {
 public:
  Vectoriser(ir::Kernel& kernel, ir::Block& body, const target::Target& target)
      : loops_(kernel, body, target), plan_(kernel, loops_.lanes()), tiles_(loops_, plan_) {}

  /// Leaves out the `yield`.
  void lower(const ir::Block& block, const Op* parent) {
    Scope scope{parent != nullptr && parent->code == Opcode::for_range ? parent : nullptr};
    for (const Op& op : block.ops) {
      if (op.results.size() != 1 || plan_.fused(op.result()) == nullptr) lower(op, scope);
    }
  }

 private:
  struct Scope {
    const Op* loop;             ///< Whose body this is.
    std::vector<Window> ahead;  ///< What its next trip will load. The next dot prefetches them.
  };

  [[nodiscard]] const ir::Type& type(Value value) const { return loops_.type(value); }

  [[nodiscard]] Values without_tiles(Values values) const {
    std::erase_if(values, [&](Value value) { return type(value).is_tile(); });
    return values;
  }

  void lower(const Op& op, Scope& scope) {
    if (is_scatter(loops_.kernel(), op)) return scatter(op);
    switch (op.code) {
      case Opcode::for_range:
      case Opcode::while_loop: return loop(op);
      case Opcode::if_else: return branch(op, op.operands[0]);
      case Opcode::if_any: return branch(op, any_true(loops_, type(op.operands[0]), tiles_.reader(op.operands[0])));
      case Opcode::yield:
      case Opcode::sync:
      case Opcode::prefetch:
      case Opcode::ring: return;
      case Opcode::local: return local(op);
      case Opcode::load: return load(op, scope);
      case Opcode::gather: return type(op.result()).is_tile() ? elementwise(op) : gather_scalar(op);
      case Opcode::store: return store(op);
      case Opcode::dot: return dot(op, scope);
      case Opcode::unpack: {
        const ScaledCodes source = scaled_codes(op);
        return source.unpack_to(tiles_.place(op, op.result()));
      }
      case Opcode::reduce:
        return reduce(loops_, ir::opcode_named(op.attributes.text("combine")).value_or(Opcode::add),
                      type(op.operands[0]), tiles_.reader(op.operands[0]), tiles_.place(op, op.result()));
      case Opcode::transpose: {
        const StoredTile source = tiles_.row_major(op.operands[0]);
        return transpose(loops_, source, tiles_.place(op, op.result()));
      }
      default: return op.results.empty() || !type(op.result()).is_tile() ? loops_.append(op) : elementwise(op);
    }
  }

  void elementwise(const Op& op) {
    loops_.fill(tiles_.place(op, op.result(), plan_.reads(op.operands)),
                [&](const Index& row, const Index& column) { return tiles_.evaluate(op, row, column); });
  }

  void gather_scalar(const Op& op) {
    const Value element = gather_by_lane(loops_, op.operands[0], std::span(op.operands).subspan(1));
    loops_.append({Opcode::convert, {element}, op.results});
  }

  void scatter(const Op& op) {
    const StoredTile indices = tiles_.in_memory(op.operands[1]);
    const StoredTile values = tiles_.in_memory(op.operands[2]);
    loops_.repeat(values.rows, [&](const Index& row) {
      loops_.repeat(values.columns, [&](const Index& column) {
        const Value index = loops_.read_scalar(indices.buffer, indices.at(row, column));
        scatter_element(loops_, op.code, op.operands[0], index,
                        loops_.read_scalar(values.buffer, values.at(row, column)));
      });
    });
  }

  void local(const Op& op) {
    const ir::Type& buffer = type(op.result());
    loops_.append({Opcode::allocate, {}, op.results, {{"space", "private"}}});
    loops_.repeat(buffer.count(), [&](const Index& index) {
      loops_.write(op.result(), index, loops_.constant(ir::scalar_type(buffer.element), 0));
    });
  }

  void load(const Op& op, Scope& scope) {
    const Values inputs = Window::inputs(loops_, op);
    Window(loops_, op, inputs, type(op.result())).load(tiles_.place(op, op.result()));
    if (scope.loop == nullptr) return;
    if (const std::optional<Values> next = on_next_trip(loops_, *scope.loop, inputs)) {
      scope.ahead.emplace_back(loops_, op, *next, type(op.result()));
    }
  }

  void store(const Op& op) {
    const StoredTile tile = tiles_.row_major(op.operands.back());
    Window(loops_, op, Window::inputs(loops_, op), type(op.operands.back())).store(tile);
  }

  ScaledCodes scaled_codes(const Op& unpack) {
    return {loops_, tiles_.row_major(unpack.operands[0]), tiles_.reader(unpack.operands[1]), type(unpack.result())};
  }

  void dot(const Op& op, Scope& scope) {
    for (const Value tile : {op.operands[0], op.operands[1], op.result()}) {
      require(type(tile).element != DType::f64, "a dot on the CPU cannot be of f64");
    }
    Dot dot{tiles_.in_memory(op.operands[0])};
    const Op* turned = plan_.fused(op.operands[1]);
    const Op* source =
        turned != nullptr && turned->code == Opcode::transpose ? plan_.fused(turned->operands[0]) : nullptr;
    if (source != nullptr && source->code == Opcode::unpack) {
      dot.computed_b = scaled_codes(*source).as_factor();
    } else {
      dot.b = tiles_.in_memory(op.operands[1]);
    }
    if (dot.computed_b || dot.b.column_major) dot.a = tiles_.row_major(op.operands[0]);

    std::set<Value> overwritable;
    if (op.operands.size() > 2) {
      dot.initial = tiles_.reader(op.operands[2]);
      overwritable = plan_.reads({op.operands[2]});
      for (const Value factor : plan_.reads({op.operands[0], op.operands[1]})) overwritable.erase(factor);
    } else {
      dot.initial = [&](const Index&, const Index&) { return loops_.constant(loops_.vector(DType::f32), 0); };
    }
    dot.result = tiles_.place(op, op.result(), overwritable);
    dot.meanwhile = [&](const Index& step, int steps) {
      for (const Window& window : scope.ahead) window.prefetch(step, steps);
    };
    multiply(loops_, dot);
    scope.ahead.clear();
  }

  /// The tiles that it yields go to the buffers of the op's results.
  ir::Block region(const Op& op, const ir::Block& old) {
    const Values& yielded = old.ops.back().operands;
    ir::Block fresh = loops_.region({}, [&](const Values&) {
      lower(old, &op);
      tiles_.assign(op.results, std::span(yielded).last(op.results.size()));
      return without_tiles(yielded);
    });
    fresh.arguments = without_tiles(old.arguments);
    return fresh;
  }

  /// A carried tile has one buffer throughout: that of its initial value, if nothing else needs that.
  void loop(const Op& op) {
    const std::span<const Value> initial = std::span(op.operands).last(op.results.size());
    const std::span<const Value> carried = std::span(op.regions[0].arguments).last(op.results.size());
    for (int index = 0; index < length(initial); ++index) {
      if (!type(initial[index]).is_tile()) continue;
      tiles_.place(op, op.results[index], {initial[index]});
      tiles_.share(carried[index], op.results[index]);
    }
    tiles_.assign(op.results, initial);
    Op fresh{op.code, without_tiles(op.operands), without_tiles(op.results), op.attributes};
    fresh.regions.push_back(region(op, op.regions[0]));
    loops_.append(std::move(fresh));
  }

  /// A tile that one side passes on unchanged stays where it is.
  void branch(const Op& op, Value condition) {
    for (int index = 0; index < length(op.results); ++index) {
      if (!type(op.results[index]).is_tile()) continue;
      tiles_.place(op, op.results[index],
                   {op.regions[0].ops.back().operands[index], op.regions[1].ops.back().operands[index]});
    }
    Op fresh{Opcode::if_else, {condition}, without_tiles(op.results)};
    for (const ir::Block& side : op.regions) fresh.regions.push_back(region(op, side));
    loops_.append(std::move(fresh));
  }

  Loops loops_;
  Plan plan_;
  Tiles tiles_;
};

}  // namespace

bool vectorise_tiles(ir::Kernel& kernel, const target::Target& target) {
  refuse_native_gpu_ops(kernel);
  inline_once(kernel);
  ir::Block body{kernel.body.arguments};
  Vectoriser(kernel, body, target).lower(kernel.body, nullptr);
  kernel.body = std::move(body);
  return true;
}

}  // namespace warpkiln::passes
