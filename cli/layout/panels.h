#pragma once

#include <string>

#include "cli/layout/picture.h"
#include "layout/layout.h"

namespace warpkiln::cli {

/// The tile, with each element's place written in it.
Panel draw_layout(const std::string& title, const layout::Layout& layout, int element_bits);

/// The plan and its cost, and the staging layout if it has one. The layouts have one shape, and one of them
/// may be of shared memory.
Picture draw_conversion(const layout::Layout& from, const layout::Layout& to, int element_bits);

}  // namespace warpkiln::cli
