// Numbers and lists in text that a user wrote. `name` says in a complaint what the text is.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace warpkiln::cli {

std::vector<std::string_view> split(std::string_view text, char separator);

std::int64_t integer_from(std::string_view name, std::string_view text);
double real_from(std::string_view name, std::string_view text);
/// With commas between.
std::vector<std::int64_t> integers_from(std::string_view name, std::string_view text);

}  // namespace warpkiln::cli
