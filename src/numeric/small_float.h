#pragma once

#include <cstdint>

namespace warpkiln::numeric {

/// A float of at most 16 bits with a sign, an exponent, a fraction and subnormals. Codes here are without the sign.
struct SmallFloat {
  int exponent_bits;
  int fraction_bits;
  std::uint32_t largest_code;
  std::uint32_t infinity_code;  ///< 0 if there is none.
  std::uint32_t nan_code;       ///< What NaN is encoded as. Any other code past the largest is also a NaN.
  bool saturates;

  [[nodiscard]] double decode(std::uint32_t code) const;
  [[nodiscard]] std::uint32_t encode(double value) const;
  [[nodiscard]] double spacing_at(double magnitude) const;
};

inline constexpr SmallFloat f16_format{5, 10, 0x7BFF, 0x7C00, 0x7E00, false};
inline constexpr SmallFloat bf16_format{8, 7, 0x7F7F, 0x7F80, 0x7FC0, false};
inline constexpr SmallFloat e4m3_format{4, 3, 0x7E, 0, 0x7F, true};
inline constexpr SmallFloat e5m2_format{5, 2, 0x7B, 0x7C, 0x7F, true};
inline constexpr SmallFloat e2m1_format{2, 1, 0x7, 0, 0x7, true};

}  // namespace warpkiln::numeric
