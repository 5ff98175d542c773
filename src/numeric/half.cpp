#include "numeric/half.h"

#include "numeric/small_float.h"

namespace warpkiln::numeric {

// A double that is also a float, as most are here, may take the quick way.

std::uint16_t to_bf16(double value) {
  const auto single = static_cast<float>(value);
  return single == value ? to_bf16(single) : static_cast<std::uint16_t>(bf16_format.encode(value));
}

std::uint16_t to_f16(double value) {
  const auto single = static_cast<float>(value);
  return single == value ? to_f16(single) : static_cast<std::uint16_t>(f16_format.encode(value));
}

}  // namespace warpkiln::numeric
