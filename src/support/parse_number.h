#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <system_error>

namespace warpkiln {

/// Empty unless the whole text is one decimal number that the type can hold.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

}  // namespace warpkiln
