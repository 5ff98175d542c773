// The parser's view of its text: words, numbers and strings, and errors that say where they are.
#pragma once

#include <charconv>
#include <cstddef>
#include <string>
#include <string_view>

#include "ir/ir.h"

namespace warpkiln::ir {

/// Always rests on the start of a token. Spaces and `//` comments are skipped, but a line's end is a token.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) { advance(0); }

  [[nodiscard]] std::size_t position() const { return position_; }
  [[nodiscard]] bool at_end() const { return position_ == text_.size(); }
  /// The next character, or a line's end at the end of the text.
  [[nodiscard]] char peek() const { return at_end() ? '\n' : text_[position_]; }
  /// The letters, digits and underscores that come next.
  [[nodiscard]] std::string_view peek_word() const;

  bool accept(char symbol);
  bool accept_word(std::string_view word);
  void expect(char symbol);
  void skip_blank_lines();
  void end_line();

  std::string_view word(std::string_view what);
  /// A word, or a string for a name that is not one.
  std::string name(std::string_view what);
  std::string string();
  /// An integer or a real number, whichever is written.
  Attribute number();

  template <typename Integer>
  Integer integer(int base = 10) {
    Integer value = 0;
    const char* start = text_.data() + position_;
    const auto [stop, error] = std::from_chars(start, text_.data() + text_.size(), value, base);
    if (error != std::errc{})
      fail(error == std::errc::result_out_of_range ? "the number is out of range" : "expected an integer");
    advance(stop - start);
    return value;
  }

  [[noreturn]] void fail(std::string_view message) const { fail_at(position_, message); }
  [[noreturn]] void fail_at(std::size_t position, std::string_view message) const;

 private:
  void advance(std::size_t count);

  std::string_view text_;
  std::size_t position_ = 0;
};

}  // namespace warpkiln::ir
