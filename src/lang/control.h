// Loops and branches of the kernel. Each body runs once, while the kernel is built. A `Value` from outside that the
// body assigns is carried from trip to trip and out of the body:
//
//   Value total = full(64, 64, 0.0);
//   for_range(0, count, [&](const Value& index) { total += load(x, {index * 64, 0}, 64, 64); });
#pragma once

#include <functional>

#include "lang/value.h"

namespace warpkiln::lang {

using Body = std::function<void()>;

void for_range(const Value& begin, const Value& end, const std::function<void(const Value& index)>& body);
void while_loop(const std::function<Value()>& condition, const Body& body);
void if_then(const Value& condition, const Body& then, const Body& otherwise = {});

/// Runs the body for the rows of `rows` that hold a true, and maybe for others, which it must not harm. So no warp
/// waits to hear from another.
void if_any(const Value& rows, const Body& body);

/// One thread runs the body, which may only work on scalars. The whole block sees what it assigns.
void once(const Body& body);

}  // namespace warpkiln::lang
