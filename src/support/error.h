#pragma once

#include <fmt/core.h>

#include <utility>

#include "warpkiln/error.h"

namespace warpkiln {

template <typename Exception, typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Exception(fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// Checks what the caller must get right.
template <typename... Arguments>
void require(bool holds, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  if (!holds) fail<ArgumentError>(message, std::forward<Arguments>(arguments)...);
}

/// Checks what warpkiln must get right, in release builds too.
template <typename... Arguments>
void ensure(bool holds, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  if (!holds) fail<InternalError>(message, std::forward<Arguments>(arguments)...);
}

}  // namespace warpkiln
