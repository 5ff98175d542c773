// Numbers and lists in text that a user wrote. `name` says in a complaint what the text is.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warpkiln::cli {

std::vector<std::string_view> split(std::string_view text, char separator);
/// What lies between spaces.
std::vector<std::string> words_in(std::string_view text);

/// A text for each way to choose from its braces, which hold `{a,b}`, `{1..8}` or `{16..256..16}` and do not nest.
std::vector<std::string> expand_braces(std::string_view text);

std::int64_t integer_from(std::string_view name, std::string_view text);
double real_from(std::string_view name, std::string_view text);
/// With commas between.
std::vector<std::int64_t> integers_from(std::string_view name, std::string_view text);

}  // namespace warpkiln::cli
