#pragma once

#include <string>
#include <vector>

namespace warpkiln::cli {

struct Cell {
  std::string label;
  int colour = 0;  ///< One of `colour_count`. Text has none.
};

inline constexpr int colour_count = 32;

/// A heading, lines of text, and a table that may be empty.
struct Panel {
  std::string title;
  std::vector<std::string> notes;
  std::vector<std::vector<Cell>> rows;
};

/// Panels, one below the other.
using Picture = std::vector<Panel>;

std::string as_text(const Picture& picture);
std::string as_svg(const Picture& picture);

}  // namespace warpkiln::cli
