#pragma once

#include <concepts>
#include <type_traits>

namespace warpkiln {

template <std::integral Integer>
constexpr Integer divide_up(Integer value, std::type_identity_t<Integer> divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::integral Integer>
constexpr Integer round_up(Integer value, std::type_identity_t<Integer> multiple) {
  return divide_up(value, multiple) * multiple;
}

/// A container's size as an `int`, the type of every count inside the compiler.
template <typename Container>
constexpr int length(const Container& container) {
  return static_cast<int>(container.size());
}

}  // namespace warpkiln
