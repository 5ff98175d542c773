// The words of the text form that the printer, the parser and the verifier share.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

#include "ir/opcode.h"
#include "layout/layout.h"

namespace warpkiln::ir {

/// In the order of `Level`.
inline constexpr std::array<std::string_view, 3> level_words{"tile", "async", "lane"};
/// In the order of `Kind`. A plain value needs no word.
inline constexpr std::array<std::string_view, 8> kind_words{"",       "pending",    "shared", "ring",
                                                            "tensor", "tensor_map", "buffer", "matrix"};

inline constexpr std::array<std::pair<std::string_view, layout::Dimension layout::Layout::*>, 4> dimension_words{{
    {"registers", &layout::Layout::registers},
    {"lanes", &layout::Layout::lanes},
    {"warps", &layout::Layout::warps},
    {"offsets", &layout::Layout::offsets},
}};

/// Ends the line of the op that `print` is asked to point out.
inline constexpr std::string_view marker = "  // <-- here";

inline std::string_view word_for(Level level) { return level_words.at(static_cast<std::size_t>(level)); }

// Not <cctype>, whose answers depend on the locale.
inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
inline bool is_word_letter(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

inline bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::all_of(text.begin(), text.end(), is_word_letter);
}

}  // namespace warpkiln::ir
