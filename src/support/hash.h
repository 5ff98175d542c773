#pragma once

#include <string>
#include <string_view>

namespace warpkiln {

inline constexpr std::size_t digest_length = 32;

/// 128 bits of XXH3, in hexadecimal. It guards against accidents, not against attackers.
std::string digest(std::string_view bytes);

}  // namespace warpkiln
