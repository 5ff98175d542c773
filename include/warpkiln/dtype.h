#pragma once

#include <cstdint>

namespace warpkiln {

/// The type of one element. `e4m3` is OCP's finite kind, also called e4m3fn.
enum class DType : std::uint8_t { f32, f16, bf16, e4m3, e5m2, e2m1, e8m0, f64, u8, i32, i64, boolean };

}  // namespace warpkiln
