#pragma once

#include <bit>
#include <cstdint>

// The two 16-bit float formats, as their bits. Narrowing rounds once, to nearest even, and keeps NaN a NaN.
namespace warpkiln::numeric {

inline float from_bf16(std::uint16_t code) { return std::bit_cast<float>(std::uint32_t{code} << 16); }

inline std::uint16_t to_bf16(float value) {
  const auto word = std::bit_cast<std::uint32_t>(value);
  if ((word & 0x7FFFFFFF) > 0x7F800000) return static_cast<std::uint16_t>((word >> 16) | 0x40);
  return static_cast<std::uint16_t>((word + 0x7FFF + ((word >> 16) & 1)) >> 16);
}

inline float from_f16(std::uint16_t code) {
  const std::uint32_t sign = (code & 0x8000U) << 16;
  const std::uint32_t magnitude = code & 0x7FFFU;
  if (magnitude >= 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | (magnitude << 13));
  if (magnitude >= 0x0400) return std::bit_cast<float>(sign | ((magnitude << 13) + ((127 - 15) << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

inline std::uint16_t to_f16(float value) {
  const auto word = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = word & 0x7FFFFFFF;
  std::uint32_t code = 0;
  if (magnitude > 0x7F800000) {
    code = 0x7E00;
  } else if (magnitude >= std::bit_cast<std::uint32_t>(65520.0F)) {
    code = 0x7C00;
  } else if (magnitude >= std::bit_cast<std::uint32_t>(0x1p-14F)) {
    code = (magnitude - ((127 - 15) << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
  } else {
    // Floats from 0.5 up are 2^-24 apart, as f16's subnormals are, so the addition does the rounding.
    code = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  }
  return static_cast<std::uint16_t>(((word >> 16) & 0x8000) | code);
}

/// Going through `float` would round twice.
std::uint16_t to_bf16(double value);
std::uint16_t to_f16(double value);

}  // namespace warpkiln::numeric
