// Questions about the ops of a kernel.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>

#include "ir/ir.h"

namespace warpkiln::test {

inline int count_ops(const ir::Block& block, ir::Opcode code) {
  int count = 0;
  ir::walk(block, [&](const ir::Op& op) { count += op.code == code ? 1 : 0; });
  return count;
}

/// The names of the ops of these kinds, in order, each with its `in_flight` if it has one: "start_dot await(0)".
inline std::string outline(const ir::Block& block, std::initializer_list<ir::Opcode> codes) {
  std::string text;
  ir::walk(block, [&](const ir::Op& op) {
    if (std::find(codes.begin(), codes.end(), op.code) == codes.end()) return;
    text.append(text.empty() ? "" : " ").append(ir::info(op.code).name);
    if (op.code != ir::Opcode::receive && op.attributes.has("in_flight")) {
      text.append("(").append(std::to_string(op.attributes.count("in_flight"))).append(")");
    }
  });
  return text;
}

/// The first op of this kind, which must exist.
inline const ir::Op& first_op(const ir::Block& block, ir::Opcode code) {
  std::vector<const ir::Op*> found;
  ir::walk(block, [&](const ir::Op& op) {
    if (op.code == code) found.push_back(&op);
  });
  return *found.at(0);
}

}  // namespace warpkiln::test
