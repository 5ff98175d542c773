#include "ir/builder.h"

#include <utility>

namespace warpkiln::ir {

void Builder::append(Op op) {
  if (!op.line) op.line = line_;
  block_->ops.push_back(std::move(op));
}

void Builder::effect(Opcode code, Values operands, Attributes attributes) {
  append({code, std::move(operands), {}, std::move(attributes)});
}

Value Builder::value(Opcode code, Type result, Values operands, Attributes attributes) {
  const Value made = kernel_->make_value(std::move(result));
  append({code, std::move(operands), {made}, std::move(attributes)});
  return made;
}

Values Builder::values(Opcode code, const std::vector<Type>& results, Values operands, Attributes attributes,
                       std::vector<Block> regions) {
  Values made;
  for (const Type& result : results) made.push_back(kernel_->make_value(result));
  append({code, std::move(operands), made, std::move(attributes), std::move(regions)});
  return made;
}

Value Builder::constant(const Type& type, double number) {
  if (numeric::is_float(type.element)) return value(Opcode::constant, type, {}, {{"value", number}});
  return value(Opcode::constant, type, {}, {{"value", static_cast<std::int64_t>(number)}});
}

Value Builder::integer(std::int64_t number, DType element) {
  return value(Opcode::constant, scalar_type(element), {}, {{"value", number}});
}

Value Builder::apply(Opcode code, Values operands) {
  const bool compares =
      code == Opcode::less || code == Opcode::less_equal || code == Opcode::equal || code == Opcode::not_equal;
  const Type& last = type(operands.back());
  return value(code, compares ? last.with(DType::boolean) : last, std::move(operands));
}

Value Builder::convert(Value operand, DType element) {
  return type(operand).element == element ? operand : value(Opcode::convert, type(operand).with(element), {operand});
}

Block Builder::region(const std::vector<Type>& arguments, const std::function<Values(const Values&)>& fill) {
  Block inner;
  for (const Type& argument : arguments) inner.arguments.push_back(kernel_->make_value(argument));
  Block* outer = std::exchange(block_, &inner);
  try {
    effect(Opcode::yield, fill(inner.arguments));
  } catch (...) {
    block_ = outer;
    throw;
  }
  block_ = outer;
  return inner;
}

Values Builder::for_range(Value begin, Value end, const Values& initial,
                          const std::function<Values(Value, const Values&)>& body) {
  Values operands{begin, end};
  operands.insert(operands.end(), initial.begin(), initial.end());
  std::vector<Block> regions;
  regions.push_back(region(types({operands.begin() + 1, operands.end()}), [&](const Values& arguments) {
    return body(arguments[0], {arguments.begin() + 1, arguments.end()});
  }));
  return values(Opcode::for_range, types(initial), std::move(operands), {}, std::move(regions));
}

Values Builder::if_else(Value condition, const std::function<Values()>& then,
                        const std::function<Values()>& otherwise) {
  std::vector<Block> regions;
  regions.push_back(region({}, [&](const Values&) { return then(); }));
  regions.push_back(region({}, [&](const Values&) { return otherwise(); }));
  const std::vector<Type> results = types(regions[0].ops.back().operands);
  return values(Opcode::if_else, results, {condition}, {}, std::move(regions));
}

void Builder::if_then(Value condition, const std::function<void()>& then) {
  const auto then_yield_nothing = [&] {
    then();
    return Values{};
  };
  if_else(condition, then_yield_nothing, [] { return Values{}; });
}

std::vector<Type> Builder::types(const Values& values) const {
  std::vector<Type> found;
  found.reserve(values.size());
  for (const Value value : values) found.push_back(type(value));
  return found;
}

void rewrite_ops(Kernel& kernel, Block& block, const std::function<void(Builder&, Op)>& rewrite) {
  std::vector<Op> old = std::exchange(block.ops, {});
  Builder builder(kernel, block);
  for (Op& op : old) {
    for (Block& region : op.regions) rewrite_ops(kernel, region, rewrite);
    builder.set_line(op.line);
    at_line(builder.line(), [&] { rewrite(builder, std::move(op)); });
  }
}

}  // namespace warpkiln::ir
