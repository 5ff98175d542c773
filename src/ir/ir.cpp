#include "ir/ir.h"

#include <algorithm>

#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::ir {
namespace {

template <typename Wanted>
const Wanted& get(const Attributes& attributes, std::string_view name) {
  const Wanted* found = std::get_if<Wanted>(attributes.find(name));
  if (found == nullptr) fail<InternalError>("the attribute `{}` is missing or of the wrong kind", name);
  return *found;
}

}  // namespace

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) set(name, value);
}

void Attributes::set(std::string_view name, Attribute value) {
  const auto place = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& at) { return at.first >= name; });
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, name, std::move(value));
  }
}

const Attribute* Attributes::find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

std::int64_t Attributes::integer(std::string_view name) const { return get<std::int64_t>(*this, name); }
double Attributes::real(std::string_view name) const { return get<double>(*this, name); }
const std::string& Attributes::text(std::string_view name) const { return get<std::string>(*this, name); }
const Integers& Attributes::integers(std::string_view name) const { return get<Integers>(*this, name); }

Value Kernel::make_value(Type type) {
  types.push_back(std::move(type));
  return {length(types) - 1};
}

void walk(const Block& block, const std::function<void(const Op&)>& visit) {
  for (const Op& op : block.ops) {
    at_line(op.line, [&] { visit(op); });
    for (const Block& region : op.regions) walk(region, visit);
  }
}

void walk_and_edit(Block& block, const std::function<void(Op&)>& visit) {
  for (Op& op : block.ops) {
    at_line(op.line, [&] { visit(op); });
    for (Block& region : op.regions) walk_and_edit(region, visit);
  }
}

bool any_within(const Op& op, const std::function<bool(const Op&)>& holds) {
  if (holds(op)) return true;
  for (const Block& region : op.regions) {
    for (const Op& inner : region.ops) {
      if (any_within(inner, holds)) return true;
    }
  }
  return false;
}

Block clone(Kernel& kernel, const Block& block, std::map<Value, Value>& renamed) {
  const auto renew = [&](Values values) {
    for (Value& value : values) {
      const Value fresh = kernel.make_value(kernel.type(value));
      renamed[std::exchange(value, fresh)] = fresh;
    }
    return values;
  };
  Block copy{renew(block.arguments)};
  for (const Op& op : block.ops) {
    Op& made = copy.ops.emplace_back(Op{op.code, op.operands, renew(op.results), op.attributes, {}, op.line});
    for (Value& operand : made.operands) {
      if (const auto found = renamed.find(operand); found != renamed.end()) operand = found->second;
    }
    for (const Block& region : op.regions) made.regions.push_back(clone(kernel, region, renamed));
  }
  return copy;
}

std::vector<const Op*> definitions(const Kernel& kernel) {
  std::vector<const Op*> found(kernel.types.size());
  walk(kernel.body, [&](const Op& op) {
    for (const Value result : op.results) found[result.id] = &op;
  });
  return found;
}

}  // namespace warpkiln::ir
