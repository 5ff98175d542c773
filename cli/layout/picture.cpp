#include "cli/layout/picture.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "support/integers.h"

namespace warpkiln::cli {
namespace {

int digits(int count) { return length(std::to_string(count - 1)); }

/// The letters that a column needs, for its cells and its number.
int column_letters(const Panel& panel) {
  int letters = digits(length(panel.rows[0]));
  for (const std::vector<Cell>& row : panel.rows) {
    for (const Cell& cell : row) letters = std::max(letters, length(cell.label));
  }
  return letters;
}

std::string table_as_text(const Panel& panel) {
  const int margin = digits(length(panel.rows));
  const int letters = column_letters(panel);
  std::string text(margin + 2, ' ');
  for (int column = 0; column < length(panel.rows[0]); ++column) text += fmt::format(" {:>{}}", column, letters);
  for (int row = 0; row < length(panel.rows); ++row) {
    text += fmt::format("\n{:>{}} |", row, margin);
    for (const Cell& cell : panel.rows[row]) text += fmt::format(" {:>{}}", cell.label, letters);
  }
  return text + '\n';
}

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const bool plain = letter >= ' ' && letter <= '~';
    if (letter == '<' || letter == '>' || letter == '&') {
      safe += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      safe += plain ? letter : ' ';
    }
  }
  return safe;
}

/// Eight hues, each in four shades: a quad of lanes, or the banks of a 16-byte chunk, look related.
std::string fill_of(int colour) {
  constexpr std::array<std::array<int, 3>, 8> hues{{
      {239, 131, 122},
      {110, 178, 235},
      {240, 200, 80},
      {174, 148, 228},
      {120, 200, 130},
      {238, 146, 200},
      {90, 202, 202},
      {200, 170, 135},
  }};
  std::string fill = "#";
  for (const int channel : hues.at(colour / 4))
    fill += fmt::format("{:02x}", channel + (255 - channel) * (colour % 4) / 4);
  return fill;
}

/// Lays things out downward, in pixels.
class Canvas {
 public:
  void draw(const Panel& panel) {
    line(panel.title, R"( font-weight="bold")");
    for (const std::string& note : panel.notes) line(note, "");
    if (!panel.rows.empty()) table(panel);
    bottom_ += line_height;
  }

  [[nodiscard]] std::string finish() const {
    return fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
                       R"(font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="11">)"
                       "\n"
                       R"(<rect width="{0}" height="{1}" fill="white"/>)"
                       "\n{2}</svg>\n",
                       right_ + margin, bottom_, body_);
  }

 private:
  static constexpr int margin = 16;
  static constexpr int letter_width = 7;
  static constexpr int line_height = 18;
  static constexpr int baseline = 13;

  void text(int x, std::string_view words, std::string_view style) {
    body_ += fmt::format("<text x=\"{}\" y=\"{}\"{}>{}</text>\n", x, bottom_ + baseline, style, escaped(words));
  }

  void line(std::string_view words, std::string_view style) {
    text(margin, words, style);
    right_ = std::max(right_, margin + length(words) * letter_width);
    bottom_ += line_height;
  }

  void table(const Panel& panel) {
    const int left = margin + (digits(length(panel.rows)) + 1) * letter_width;
    const int width = (column_letters(panel) + 1) * letter_width;
    const int columns = length(panel.rows[0]);
    for (int column = 0; column < columns; ++column) {
      text(left + column * width + width / 2, std::to_string(column), R"( text-anchor="middle" fill="#666")");
    }
    for (int row = 0; row < length(panel.rows); ++row) {
      bottom_ += line_height;
      text(left - letter_width, std::to_string(row), R"( text-anchor="end" fill="#666")");
      for (int column = 0; column < columns; ++column) {
        const Cell& cell = panel.rows[row][column];
        body_ += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}"/>)", left + column * width,
                             bottom_, width - 1, line_height - 1, fill_of(cell.colour));
        text(left + column * width + width / 2, cell.label, R"( text-anchor="middle")");
      }
    }
    bottom_ += line_height;
    right_ = std::max(right_, left + columns * width);
  }

  std::string body_;
  int right_ = margin;
  int bottom_ = margin;
};

}  // namespace

std::string as_text(const Picture& picture) {
  std::string text;
  for (const Panel& panel : picture) {
    text += fmt::format("{}{}\n", text.empty() ? "" : "\n", panel.title);
    for (const std::string& note : panel.notes) text += fmt::format("  {}\n", note);
    if (!panel.rows.empty()) text += table_as_text(panel);
  }
  return text;
}

std::string as_svg(const Picture& picture) {
  Canvas canvas;
  for (const Panel& panel : picture) canvas.draw(panel);
  return canvas.finish();
}

}  // namespace warpkiln::cli
