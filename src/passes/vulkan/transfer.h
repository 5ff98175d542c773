// Moving tiles between registers and tensors.
#pragma once

#include "passes/vulkan/fragments.h"

namespace warpkiln::passes::subgroups {

ir::Value load_tile(const Fragments& fragments, const ir::Op& load);
void store_tile(const Fragments& fragments, const ir::Op& store);
void scatter_tile(const Fragments& fragments, const ir::Op& scatter);

}  // namespace warpkiln::passes::subgroups
