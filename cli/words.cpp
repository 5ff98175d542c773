#include "cli/words.h"

#include <iterator>
#include <sstream>

#include "cli/files/array.h"
#include "support/error.h"
#include "support/parse_number.h"

namespace warpkiln::cli {
namespace {

template <typename Number>
Number number_from(std::string_view name, std::string_view text, std::string_view kind) {
  if (const auto number = parse_number<Number>(text)) return *number;
  fail<ArgumentError>("{} is not {}, as {} must be", files::printable(text), kind, name);
}

constexpr std::size_t most_expansions = 10'000;

std::vector<std::string> choices_in(std::string_view braced) {
  if (braced.find("..") == std::string_view::npos) {
    const std::vector<std::string_view> listed = split(braced, ',');
    return {listed.begin(), listed.end()};
  }
  const std::vector<std::string_view> parts = split(braced, '.');
  const bool has_step = parts.size() == 5 && parts[3].empty();
  require(parts.size() == 3 || (has_step && parts[1].empty()),
          "a range must be FIRST..LAST or FIRST..LAST..STEP, but is {}", files::printable(braced));
  const std::int64_t first = integer_from("a range's first", parts[0]);
  const std::int64_t last = integer_from("a range's last", parts[2]);
  const std::int64_t step = has_step ? integer_from("a range's step", parts[4]) : 1;
  require(0 <= first && first <= last && step >= 1, "a range must rise from 0 or more, but is {}", braced);
  std::vector<std::string> numbers;
  // One too many is enough for the caller to refuse.
  for (std::int64_t index = 0; index <= (last - first) / step && numbers.size() <= most_expansions; ++index) {
    numbers.push_back(std::to_string(first + index * step));
  }
  return numbers;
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

std::vector<std::string> words_in(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), std::istream_iterator<std::string>()};
}

std::vector<std::string> expand_braces(std::string_view text) {
  std::vector<std::string> texts{""};
  for (std::size_t open = text.find('{'); open != std::string_view::npos; open = text.find('{')) {
    const std::size_t close = text.find_first_of("{}", open + 1);
    require(close != std::string_view::npos && text[close] == '}', "braces must close and not nest, but do not in {}",
            files::printable(text.substr(open)));
    const std::vector<std::string> choices = choices_in(text.substr(open + 1, close - open - 1));
    require(texts.size() * choices.size() <= most_expansions,
            "braces may stand for at most {} lines, but these are more", most_expansions);
    std::vector<std::string> longer;
    for (const std::string& start : texts) {
      for (const std::string& choice : choices) longer.push_back(start + std::string(text.substr(0, open)) + choice);
    }
    texts = std::move(longer);
    text.remove_prefix(close + 1);
  }
  for (std::string& start : texts) start += text;
  return texts;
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
