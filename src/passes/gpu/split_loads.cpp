#include <map>
#include <utility>

#include "ir/builder.h"
#include "passes/gpu/slots.h"
#include "passes/passes.h"

namespace warpkiln::passes {

using namespace ir;

bool split_loads(Kernel& kernel, const target::Target& /*target*/) {
  bool changed = false;
  Block declarations;
  Builder declare(kernel, declarations);
  const Slots slots(kernel);
  std::map<Value, Value> first_stops;  // Of the rings whose tiles are relayed.
  rewrite_ops(kernel, kernel.body, [&](Builder& builder, Op op) {
    if (const Value ring = ring_of(kernel, op)) {
      const Shape& shape = kernel.type(op.result()).shape;
      op.attributes.set("shape", Integers{shape[0], shape[1]});
      if (op.attributes.has("order")) {
        Value& first_stop = first_stops[ring];
        if (!first_stop) first_stop = declare.value(Opcode::ring, {Kind::ring}, {}, {{"depth", slots.depth(ring)}});
        op.operands.back() = first_stop;
        const Attributes first{{"by_engine", op.attributes.count("by_engine")},
                               {"shape", Integers{shape[0], shape[1]}}};
        builder.append({Opcode::fill, op.operands, {}, first, std::exchange(op.regions, {})});
        op.operands = {first_stop, ring};
      }
      builder.append({Opcode::fill, op.operands, {}, op.attributes, std::move(op.regions)});
      builder.append({Opcode::receive, {ring}, op.results});
      changed = true;
    } else if (op.code == Opcode::once && !op.results.empty()) {
      // Two slots, so that the poster need not wait for the slowest reader of the last message.
      const Value mailbox = declare.value(Opcode::ring, {Kind::ring}, {}, {{"depth", 2}});
      builder.append({Opcode::post, {mailbox}, {}, {}, std::move(op.regions)});
      builder.append({Opcode::collect, {mailbox}, op.results});
      changed = true;
    } else {
      builder.append(std::move(op));
    }
  });
  kernel.body.ops.insert(kernel.body.ops.begin(), declarations.ops.begin(), declarations.ops.end());
  return changed;
}

}  // namespace warpkiln::passes
