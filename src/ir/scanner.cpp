#include "ir/scanner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ir/words.h"
#include "support/error.h"

namespace warpkiln::ir {

void Scanner::advance(std::size_t count) {
  position_ = std::min(text_.find_first_not_of(" \t\r", position_ + count), text_.size());
  if (text_.substr(position_).starts_with("//")) position_ = std::min(text_.find('\n', position_), text_.size());
}

std::string_view Scanner::peek_word() const {
  const std::string_view rest = text_.substr(position_);
  return rest.substr(0, std::find_if_not(rest.begin(), rest.end(), is_word_letter) - rest.begin());
}

bool Scanner::accept(char symbol) {
  if (at_end() || peek() != symbol) return false;
  advance(1);
  return true;
}

bool Scanner::accept_word(std::string_view word) {
  if (word.empty() || peek_word() != word) return false;
  advance(word.size());
  return true;
}

void Scanner::expect(char symbol) {
  if (!accept(symbol)) fail(fmt::format("expected `{}`", symbol));
}

void Scanner::skip_blank_lines() {
  while (!at_end() && peek() == '\n') advance(1);
}

void Scanner::end_line() {
  if (peek() != '\n') fail("expected the end of the line");
  skip_blank_lines();
}

std::string_view Scanner::word(std::string_view what) {
  const std::string_view found = peek_word();
  if (!accept_word(found)) fail(fmt::format("expected {}", what));
  return found;
}

std::string Scanner::name(std::string_view what) { return peek() == '"' ? string() : std::string(word(what)); }

std::string Scanner::string() {
  const std::size_t close = text_.find_first_of("\"\n", position_ + 1);
  if (close == std::string_view::npos || text_[close] != '"') fail("the string does not end on its line");
  std::string bytes;
  for (std::size_t at = position_ + 1; at < close; ++at) {
    auto byte = static_cast<unsigned char>(text_[at]);
    if (byte == '\\') {
      const char* digits = text_.data() + at + 1;
      if (at + 2 >= close || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
        fail_at(at, "expected two hexadecimal digits after the backslash");
      }
      at += 2;
    }
    bytes += static_cast<char>(byte);
  }
  advance(close + 1 - position_);
  return bytes;
}

Attribute Scanner::number() {
  const std::size_t start = position_;
  if (accept_word("nan")) {
    if (peek() != '(' || position_ != start + 3) return std::numeric_limits<double>::quiet_NaN();
    expect('(');
    const auto value = std::bit_cast<double>(integer<std::uint64_t>(16));
    if (!std::isnan(value)) fail_at(start, "these are not the bits of a NaN");
    expect(')');
    return value;
  }
  // Only the token goes to from_chars, which some libraries implement by copying all that they are given.
  const std::string_view token = text_.substr(start, text_.find_first_not_of("0123456789+-.eEinf", start) - start);
  if (!token.empty() && token.find_first_not_of("-0123456789") == std::string_view::npos)
    return integer<std::int64_t>();
  double value = 0;
  const char* first = token.data();
  const auto [stop, error] = std::from_chars(first, first + token.size(), value);
  if (error != std::errc{}) {
    fail(error == std::errc::result_out_of_range ? "the number is out of range"
                                                 : "expected a number, a string or a list");
  }
  advance(stop - first);
  return value;
}

void Scanner::fail_at(std::size_t position, std::string_view message) const {
  const std::string_view before = text_.substr(0, position);
  const std::size_t line_start = before.rfind('\n') + 1;  // npos wraps to 0.
  warpkiln::fail<ArgumentError>("line {}, column {}: {}", std::count(before.begin(), before.end(), '\n') + 1,
                                position - line_start + 1, message);
}

}  // namespace warpkiln::ir
