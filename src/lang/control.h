#pragma once

#include "lang/value.h"

namespace warpkiln::lang {

/// Runs the body for the rows of `rows` that hold a true, and maybe for others, which it must not harm. So no warp
/// waits to hear from another.
void if_any(const Value& rows, const Body& body);

/// One thread runs the body, which may only work on scalars. The whole block sees what it assigns.
void once(const Body& body);

}  // namespace warpkiln::lang
