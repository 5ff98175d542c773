#pragma once

#include <string_view>

namespace warpkiln::emit {

/// C++ that every kernel starts with: the element types, and a function for each op that has no operator. It asks the
/// host's compiler which instructions there are, and has portable code for the rest.
std::string_view cpp_prelude();

}  // namespace warpkiln::emit
