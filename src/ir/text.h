#pragma once

#include <string>
#include <string_view>

#include "ir/ir.h"

namespace warpkiln::ir {

/// The most regions that may lie around an op.
inline constexpr int max_nesting = 256;

/// Values are numbered in the order written, so equal programs print alike. If `marked` is an op of the kernel, its
/// line is pointed out.
std::string print(const Kernel& kernel, const Op* marked = nullptr);
/// A type, without its layout.
std::string print(const Type& type);
std::string print(const layout::Layout& layout);

/// Reads what `print` writes. Throws `ArgumentError`, with the line and column, on anything else. Does not verify.
Kernel parse(std::string_view text);
layout::Layout parse_layout(std::string_view text);

}  // namespace warpkiln::ir
