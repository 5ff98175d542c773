#include "passes/cpu/vectorise/lookahead.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "passes/gather.h"

namespace warpkiln::passes::cpu {

using ir::Op;
using ir::Value;

std::optional<ir::Values> on_next_trip(ir::Builder& builder, const Op& loop, const ir::Values& scalars) {
  const ir::Block& body = loop.regions[0];
  std::set<Value> needed(scalars.begin(), scalars.end());
  const auto is_needed = [&](Value value) { return needed.contains(value); };
  std::vector<const Op*> slice;
  for (auto op = body.ops.rbegin(); op != body.ops.rend(); ++op) {
    if (std::none_of(op->results.begin(), op->results.end(), is_needed)) continue;
    if (!ir::is_pure(op->code)) return std::nullopt;
    needed.insert(op->operands.begin(), op->operands.end());
    slice.push_back(&*op);
  }
  const Value index = body.arguments[0];
  if (!is_needed(index) || std::any_of(body.arguments.begin() + 1, body.arguments.end(), is_needed))
    return std::nullopt;

  std::map<Value, Value> next{{index, builder.apply(ir::Opcode::add, index, 1)}};
  const auto advance = [&](ir::Values values) {
    for (Value& value : values) value = next.contains(value) ? next.at(value) : value;
    return values;
  };
  std::reverse(slice.begin(), slice.end());
  for (const Op* op : slice) {
    const ir::Values operands = advance(op->operands);
    next[op->result()] = op->code == ir::Opcode::gather
                             ? gather_by_lane(builder, operands[0], std::span(operands).subspan(1))
                             : builder.value(op->code, builder.type(op->result()), operands, op->attributes);
  }
  return advance(scalars);
}

}  // namespace warpkiln::passes::cpu
