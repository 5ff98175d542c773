// The ops on tiles, other than dots, that depend on where an element lies.
#pragma once

#include "passes/vulkan/fragments.h"

namespace warpkiln::passes::subgroups {

ir::Value number_elements(const Fragments& fragments, const ir::Shape& tile, int axis);
ir::Value broadcast_tile(const Fragments& fragments, ir::Value vector, const ir::Shape& from, const ir::Shape& to);
/// The whole block must do either together.
ir::Value unpack_tile(Fragments& fragments, const ir::Op& unpack);
ir::Value transpose_tile(Fragments& fragments, ir::Value vector, const ir::Shape& from);
/// Along rows, each warp does it alone.
ir::Value reduce_tile(Fragments& fragments, ir::Opcode combine, ir::Value vector, const ir::Shape& from,
                      const ir::Shape& to);

}  // namespace warpkiln::passes::subgroups
