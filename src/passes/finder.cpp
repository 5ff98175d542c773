#include "passes/finder.h"

#include <map>
#include <set>
#include <span>

#include "passes/gather.h"
#include "support/integers.h"

namespace warpkiln::passes {

using namespace ir;

Values find_row(Builder& builder, const Kernel& source, const Block& finder, const Values& row,
                const std::function<Value(Value)>& outside) {
  std::map<Value, Value> made;
  for (int axis = 0; axis < length(row); ++axis) made[finder.arguments[axis]] = row[axis];
  Values operands;
  for (const Op& op : finder.ops) {
    operands = op.operands;
    for (Value& operand : operands) operand = made.contains(operand) ? made.at(operand) : outside(operand);
    if (op.code == Opcode::gather) {
      made[op.result()] = gather_by_lane(builder, operands[0], std::span(operands).subspan(1));
    } else if (op.code != Opcode::yield) {
      made[op.result()] = builder.value(op.code, source.type(op.result()), operands, op.attributes);
    }
  }
  return operands;
}

Values used_from_outside(const Block& finder) {
  std::set<Value> used;
  for (const Op& op : finder.ops) used.insert(op.operands.begin(), op.operands.end());
  for (const Op& op : finder.ops) {
    for (const Value result : op.results) used.erase(result);
  }
  for (const Value argument : finder.arguments) used.erase(argument);
  return {used.begin(), used.end()};
}

}  // namespace warpkiln::passes
