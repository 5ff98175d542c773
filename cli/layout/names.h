#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "layout/layout.h"

namespace warpkiln::cli {

std::string layout_names();

/// Each text is a name, or a layout as the IR writes it. Without `extents`, the named ones get the least shape that
/// suits them all.
std::vector<layout::Layout> read_layouts(std::span<const std::string> texts, std::optional<layout::Point> extents,
                                         int element_bits);

}  // namespace warpkiln::cli
