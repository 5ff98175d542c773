#include "lang/control.h"

#include <map>
#include <utility>
#include <vector>

#include "ir/text.h"
#include "lang/recording.h"
#include "support/error.h"

namespace warpkiln::lang {
namespace {

using ir::Opcode;
using Bindings = Recording::Bindings;

void require_same_type(ir::Value first, ir::Value second) {
  if (builder().type(first) == builder().type(second)) return;
  fail<ArgumentError>("a value must keep its type through a loop or branch, but changes from {} to {}",
                      ir::print(builder().type(first)), ir::print(builder().type(second)));
}

ir::Value checked_condition(const char* of, const Value& condition) {
  if (type_of(condition) == ir::scalar_type(DType::boolean)) return in_ir(condition);
  fail<ArgumentError>(
      "{} needs a scalar boolean, but got {}; {}", of, ir::print(type_of(condition)),
      type_of(condition).is_tile() ? "for a choice in each element, write `where`" : "compare it with 0");
}

/// Appends the op with a result for each of `serials`, and binds those values to the results.
void close(ir::Op op, const std::vector<int>& serials, const ir::Values& like) {
  const ir::Values results =
      builder().values(op.code, builder().types(like), std::move(op.operands), {}, std::move(op.regions));
  for (std::size_t index = 0; index < serials.size(); ++index)
    Recording::current().bind(serials[index], results[index]);
}

/// Which values the body assigns is known only afterwards, so every live value gets a stand-in for the body to read.
/// Those assigned become the loop's arguments, and the other stand-ins give way to what they stood for.
void record_loop(ir::Op loop, const std::vector<ir::Type>& arguments,
                 const std::function<ir::Values(const ir::Values&)>& body) {
  Recording& recording = Recording::current();
  const Bindings before = recording.bindings();
  Bindings stand_ins;
  for (const auto& [serial, value] : before) {
    stand_ins[serial] = value ? recording.kernel().make_value(builder().type(value)) : value;
    recording.bind(serial, stand_ins[serial]);
  }
  ir::Block block = builder().region(arguments, body);

  std::vector<int> carried;
  ir::Values initial;
  std::map<ir::Value, ir::Value> originals;
  for (const auto& [serial, value] : before) {
    const ir::Value next = recording.bound(serial);
    recording.bind(serial, value);
    if (!value) continue;
    if (next == stand_ins[serial]) {
      originals[next] = value;
      continue;
    }
    require(static_cast<bool>(next), "a value from outside a loop must not be left unset by it");
    require_same_type(value, next);
    carried.push_back(serial);
    initial.push_back(value);
    block.arguments.push_back(stand_ins[serial]);
    block.ops.back().operands.push_back(next);
  }
  ir::walk_and_edit(block, [&](ir::Op& op) {
    for (ir::Value& operand : op.operands) {
      if (const auto found = originals.find(operand); found != originals.end()) operand = found->second;
    }
  });
  loop.operands.insert(loop.operands.end(), initial.begin(), initial.end());
  loop.regions.push_back(std::move(block));
  close(std::move(loop), carried, initial);
}

/// A region for each body. A value that any of them assigns, and that all leave defined, becomes a result.
void record_branches(const Call& call, ir::Op branch, const std::vector<Body>& bodies) {
  Recording& recording = Recording::current();
  const Bindings before = recording.bindings();
  std::map<int, ir::Values> outcomes;
  for (const Body& body : bodies) {
    branch.regions.push_back(builder().region({}, [&](const ir::Values&) {
      call.call_back(body);
      return ir::Values{};
    }));
    for (const auto& [serial, value] : before) {
      outcomes[serial].push_back(recording.bound(serial));
      recording.bind(serial, value);
    }
  }
  std::vector<int> assigned;
  for (const auto& [serial, values] : outcomes) {
    if (values.front() == before.at(serial) && values.back() == before.at(serial)) continue;
    if (!values.front() || !values.back()) continue;
    require_same_type(values.front(), values.back());
    assigned.push_back(serial);
    for (std::size_t index = 0; index < values.size(); ++index) {
      branch.regions[index].ops.back().operands.push_back(values[index]);
    }
  }
  const ir::Values like = branch.regions.front().ops.back().operands;
  close(std::move(branch), assigned, like);
}

}  // namespace

void for_range(const Value& begin, const Value& end, const std::function<void(const Value&)>& body, Site site) {
  const Call call(site);
  require(body != nullptr, "for_range needs a body, but got an empty function");
  record_loop({Opcode::for_range, {in_ir(begin), in_ir(end)}}, {type_of(begin)}, [&](const ir::Values& arguments) {
    call.call_back([&] { body(from_ir(arguments[0])); });
    return ir::Values{};
  });
}

void while_loop(const std::function<Value()>& condition, const Body& body, Site site) {
  const Call call(site);
  require(condition != nullptr, "while_loop needs a condition, but got an empty function");
  const auto test = [&] {
    ir::Value holds;
    call.call_back([&] { holds = checked_condition("while_loop", condition()); });
    return holds;
  };
  record_loop({Opcode::while_loop, {test()}}, {}, [&](const ir::Values&) {
    call.call_back(body);
    return ir::Values{test()};
  });
}

void if_then(const Value& condition, const Body& then, const Body& otherwise, Site site) {
  const Call call(site);
  record_branches(call, {Opcode::if_else, {checked_condition("if_then", condition)}}, {then, otherwise});
}

void if_any(const Value& rows, const Body& body) {
  record_branches(Call(Site()), {Opcode::if_any, {in_ir(rows)}}, {body, {}});
}

void once(const Body& body) { record_branches(Call(Site()), {Opcode::once}, {body}); }

}  // namespace warpkiln::lang
