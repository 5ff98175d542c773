#pragma once

#include <optional>
#include <string>

#include "ir/ir.h"

namespace warpkiln::ir {

struct Flaw {
  const Op* op;  ///< Null if it lies in the kernel itself.
  std::string rule;
};

/// The first rule that the kernel breaks at its level; nothing if it is sound. The caller knows whose fault that is.
std::optional<Flaw> find_flaw(const Kernel& kernel);

/// The same as text, with the offending op shown in its place.
std::optional<std::string> verify(const Kernel& kernel);

}  // namespace warpkiln::ir
