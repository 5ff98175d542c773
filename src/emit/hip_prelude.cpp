#include "emit/hip_prelude.h"

#include <fmt/format.h>

#include <array>
#include <string_view>

namespace warpkiln::emit {
namespace {

constexpr std::string_view for_every_chip = R"(#pragma clang fp contract(off)
#define INLINE __attribute__((device, always_inline)) inline
#define VECTOR(name, Element, count) typedef Element name __attribute__((ext_vector_type(count), may_alias))
#define VECTORS(name, Element) VECTOR(name##1, Element, 1); VECTOR(name##2, Element, 2); VECTOR(name##4, Element, 4); VECTOR(name##8, Element, 8)

namespace kernel {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
VECTORS(uchar, u8); VECTORS(uint, u32); VECTORS(int, int); VECTORS(longlong, i64);
VECTORS(float, float); VECTORS(double, double);
VECTOR(half2, _Float16, 2); VECTOR(bfloat2, __bf16, 2);

template <typename Element, int rank> struct Tensor { Element* data; i64 sizes[rank], strides[rank]; };

// Where the launch put the kernel's arguments. The compiler cannot tell that it is always the same place.
template <typename Arguments> INLINE auto* in_memory(const Arguments& given) {
#ifdef __AMDGCN__
  auto* place = (const __attribute__((address_space(4))) Arguments*)__builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(place));
  return place;
#else
  return &given;
#endif
}

template <typename To, typename From> INLINE To as(From x) { return __builtin_bit_cast(To, x); }
INLINE float __uint_as_float(u32 x) { return as<float>(x); }
INLINE u32 __float_as_uint(float x) { return as<u32>(x); }
INLINE u32 __byte_perm(u32 low, u32 high, u32 digits) {
  return __builtin_amdgcn_perm(high, low, (digits & 7) | (digits & 0x70) << 4 | (digits & 0x700) << 8 | (digits & 0x7000) << 12);
}

template <typename T> INLINE T min(T x, T y) { return x < y ? x : y; }
template <typename T> INLINE T max(T x, T y) { return x < y ? y : x; }
INLINE int abs(int x) { return x < 0 ? -u32(x) : x; }
INLINE i64 abs(i64 x) { return x < 0 ? -u64(x) : x; }
INLINE float fminf(float x, float y) { return __builtin_fminf(x, y); }
INLINE float fmaxf(float x, float y) { return __builtin_fmaxf(x, y); }
INLINE float fabsf(float x) { return __builtin_fabsf(x); }
INLINE float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
INLINE float __log2f(float x) { return __builtin_log2f(x); }
INLINE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
INLINE float fast_divide(float x, float y) { return x / y; }
INLINE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
INLINE u32 pack_f16(float low, float high) { return as<u32>(__builtin_convertvector(float2{low, high}, half2)); }
INLINE u32 pack_bf16(float low, float high) { return as<u32>(__builtin_convertvector(float2{low, high}, bfloat2)); }
INLINE float widen_f16(u32 x) { return as<_Float16>(u16(x)); }
INLINE float widen_bf16(u32 x) { return as<float>(x << 16); }

INLINE int lane() { return __builtin_amdgcn_workitem_id_x() % LANES; }
template <typename T> INLINE T shuffle(T x, int from) { return as<T>(__builtin_amdgcn_ds_bpermute(4 * from, as<int>(x))); }
template <typename T> INLINE T read_lane(T x, int from) { return as<T>(__builtin_amdgcn_readlane(as<int>(x), from)); }
template <typename T> INLINE T exchange(T x, int distance) {
#if LANES == 32
  if (distance == 16) return as<T>(__builtin_amdgcn_permlanex16(as<u32>(x), as<u32>(x), 0x76543210, 0xFEDCBA98, false, false));
#endif
  return shuffle(x, lane() ^ distance);
}

// A barrier alone does not wait for stores. Where the fences leave global memory out, its loads stay in flight.
INLINE void sync_threads(bool global) {
  if (global) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
  if (global) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
INLINE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
// With vector arithmetic free to cross too, clang lets the products fall behind their reads, and spills.
constexpr int scalars_may_cross = 4;
// No barrier holds a product until something has used it. The two larger chips have registers that this would shut out.
template <typename T> INLINE T in_place(T sums) {
#if defined(__GFX11__) || (defined(__GFX12__) && !defined(__gfx1250__))
  asm volatile("" : "+v"(sums));
#endif
  return sums;
}
)";

constexpr std::string_view for_the_mover = R"(
#define SHARED(Type) __attribute__((address_space(3))) Type*
VECTOR(short8, short, 8);
INLINE uint4 load_transposed(u16* from) { return as<uint4>(__builtin_amdgcn_ds_load_tr16_b128_v8i16((SHARED(short8))from)); }

// The descriptor's fields straddle its words. It starts with 1 for "run", and the address ends with 2 for its type.
INLINE void mover_load(void* to, const void* from, u32 rows, u32 columns, u64 stride, u32 box_rows, u32 box_columns, u32 flags) {
  const uint4 places{1, u32(u64((SHARED(void))to)), u32(u64(from)), (u32(u64(from) >> 32) & 0x1FFFFFF) | 2u << 30};
  const uint8 shape{flags, columns << 16, columns >> 16 | rows << 16, rows >> 16 | box_columns << 16, box_rows,
                    u32(stride), u32(stride >> 32) & 0xFFFF, 0};
  __builtin_amdgcn_tensor_load_to_lds_d2(as<int4>(places), as<int8>(shape), 0);
}
)";

/// A chip's matrix builtin for one type of operands.
struct MatrixBuiltin {
  std::string_view chip, type;
  std::string_view element;  ///< As the builtin wants it.
  int count;
  std::string_view call;
};

constexpr std::array matrix_builtins{
    MatrixBuiltin{"gfx1100", "f16", "_Float16", 16, "wmma_f32_16x16x16_f16_w32(a, b, c)"},
    MatrixBuiltin{"gfx1100", "bf16", "short", 16, "wmma_f32_16x16x16_bf16_w32(a, b, c)"},
    MatrixBuiltin{"gfx1201", "f16", "_Float16", 8, "wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)"},
    MatrixBuiltin{"gfx1201", "bf16", "short", 8, "wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c)"},
    MatrixBuiltin{"gfx942", "f16", "_Float16", 4, "mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)"},
    MatrixBuiltin{"gfx942", "bf16", "short", 4, "mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0)"},
    MatrixBuiltin{"gfx1250", "f16", "_Float16", 16, "wmma_f32_16x16x32_f16(false, a, false, b, 0, c, false, false)"},
    MatrixBuiltin{"gfx1250", "bf16", "__bf16", 16, "wmma_f32_16x16x32_bf16(false, a, false, b, 0, c, false, false)"},
};

constexpr std::string_view matrix_function = R"(
INLINE float{0} mma_{1}(uint{2} a_words, uint{2} b_words, float{0} c) {{
  VECTOR(Operand, {3}, {4});
  const Operand a = as<Operand>(a_words), b = as<Operand>(b_words);
  return in_place(__builtin_amdgcn_{5});
}}
)";

}  // namespace

std::string hip_prelude(const target::Target& target) {
  std::string text = fmt::format("#define LANES {}\n{}", target.lanes, for_every_chip);
  if (target.copy_engine == target::CopyEngine::mover) text += for_the_mover;
  for (const MatrixBuiltin& builtin : matrix_builtins) {
    if (builtin.chip != target.name) continue;
    text += fmt::format(matrix_function, 256 / target.lanes, builtin.type, builtin.count / 2, builtin.element,
                        builtin.count, builtin.call);
  }
  return text;
}

}  // namespace warpkiln::emit
