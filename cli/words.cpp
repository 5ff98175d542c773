#include "cli/words.h"

#include <charconv>

#include "cli/files/array.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

template <typename Number>
Number number_from(std::string_view name, std::string_view text, std::string_view kind) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return value;
  fail<ArgumentError>("{} is not {}, as {} must be", files::printable(text), kind, name);
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::int64_t integer_from(std::string_view name, std::string_view text) {
  return number_from<std::int64_t>(name, text, "an integer");
}

double real_from(std::string_view name, std::string_view text) { return number_from<double>(name, text, "a number"); }

std::vector<std::int64_t> integers_from(std::string_view name, std::string_view text) {
  std::vector<std::int64_t> numbers;
  for (const std::string_view word : split(text, ',')) numbers.push_back(integer_from(name, word));
  return numbers;
}

}  // namespace warpkiln::cli
