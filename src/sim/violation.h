#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "ir/ir.h"

namespace warpkiln::sim {

/// A broken rule, as the code that checks it sees it. `simulate` adds the op, the block and the warp to make a `Fault`.
struct Violation : std::runtime_error {
  Violation(const std::string& rule, int lane, const ir::Op* other = nullptr)
      : std::runtime_error(rule), lane(lane), other(other) {}

  int lane;
  const ir::Op* other;  ///< An earlier op that has a part in it.
};

template <typename... Arguments>
[[noreturn]] void violate(int lane, fmt::format_string<Arguments...> rule, Arguments&&... arguments) {
  throw Violation(fmt::format(rule, std::forward<Arguments>(arguments)...), lane);
}

template <typename... Arguments>
[[noreturn]] void violate_with(const ir::Op* other, int lane, fmt::format_string<Arguments...> rule,
                               Arguments&&... arguments) {
  throw Violation(fmt::format(rule, std::forward<Arguments>(arguments)...), lane, other);
}

/// The op as the kernel's text shows it, with its line number, and the user's line that it comes from.
std::string printed_line(const ir::Kernel& kernel, const ir::Op& op);

}  // namespace warpkiln::sim
