#include <algorithm>
#include <string_view>

#include "emit/gpu_printer.h"
#include "numeric/fp8.h"

namespace warpkiln::emit {
namespace {

// Only NVIDIA's chips from sm_89 on have instructions for these two formats.
constexpr std::string_view fp8_conversions = R"(INLINE float widen_e5m2(u32 x) { return widen_f16(x << 8 & 0xff00); }
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
INLINE float widen_e4m3(u32 x, int byte) {
  u16 low, high; asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(x));
  u32 pair; asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(byte < 2 ? low : high));
  return widen_f16(pair >> byte % 2 * 16);
}
#define PACK(format) INLINE u32 pack_##format(float a, float b, float c, float d) { u32 y; asm("{.reg .b16 low, high; " \
    "cvt.rn.satfinite." #format "x2.f32 low, %2, %1; cvt.rn.satfinite." #format "x2.f32 high, %4, %3; " \
    "mov.b32 %0, {low, high};}" : "=r"(y) : "f"(a), "f"(b), "f"(c), "f"(d)); return y; }
PACK(e4m3)
PACK(e5m2)
#else
// In f16's fields the same bits are worth 2^8 times less. Only NaN carries out of them when 1 is added.
INLINE float widen_e4m3(u32 x, int byte) {
  x >>= 8 * byte;
  return widen_f16((x & 0x80) << 8 | ((x & 0x7f) | (((x & 0x7f) + 1) & 0x80)) << 7) * 256.f;
}
// Saturates. Floats from `coarse` up are as far apart as the subnormals, so the addition rounds those.
template <u32 fraction_bits, u32 bias, u32 largest> INLINE u32 to_fp8(float x) {
  constexpr u32 dropped = 23 - fraction_bits, coarse = (128 - bias + dropped) << 23;
  const u32 bits = __float_as_uint(x), size = bits & 0x7fffffff;
  const u32 subnormal = __float_as_uint(__uint_as_float(size) + __uint_as_float(coarse)) - coarse;
  const u32 normal = (size - ((127 - bias) << 23) + ((1 << (dropped - 1)) - 1) + (size >> dropped & 1)) >> dropped;
  return (x != x ? 0x7f : size < (128 - bias) << 23 ? subnormal : normal < largest ? normal : largest) | (bits ^ size) >> 24;
}
#define PACK(format, ...) INLINE u32 pack_##format(float a, float b, float c, float d) { \
    return to_fp8<__VA_ARGS__>(a) | to_fp8<__VA_ARGS__>(b) << 8 | to_fp8<__VA_ARGS__>(c) << 16 | to_fp8<__VA_ARGS__>(d) << 24; }
PACK(e4m3, 3, 7, 0x7e)
PACK(e5m2, 2, 15, 0x7b)
#endif
)";

}  // namespace

void GpuPrinter::write_fp8_conversions() {
  const auto& types = kernel().types;
  if (std::any_of(types.begin(), types.end(), [](const ir::Type& of) { return numeric::is_fp8(of.element); })) {
    write(fp8_conversions);
  }
}

}  // namespace warpkiln::emit
