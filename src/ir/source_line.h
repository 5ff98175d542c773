// Which line of a user's program an op, and so a mistake, comes from.
#pragma once

#include <memory>
#include <string>

#include "warpkiln/error.h"

namespace warpkiln::ir {

/// As "kernel.cpp:12". The library's own kernels have none, and it is not printed.
using SourceLine = std::shared_ptr<const std::string>;

/// In the handler of an `ArgumentError`: throws it on, with the line in front unless it has one already.
[[noreturn]] void rethrow_at(const SourceLine& line);

/// Does the work, and puts its mistakes down to the line, which is read only then.
template <typename Work>
decltype(auto) at_line(const SourceLine& line, const Work& work) {
  try {
    return work();
  } catch (const ArgumentError&) {
    rethrow_at(line);
  }
}

}  // namespace warpkiln::ir
