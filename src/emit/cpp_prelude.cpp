#include "emit/cpp_prelude.h"

namespace warpkiln::emit {

// Single instructions are spelled in assembly where the two compilers' built-in functions differ.
std::string_view cpp_prelude() {
  return R"cpp(using u8 = unsigned char;
               using u16 = unsigned short;
               using u32 = unsigned;
               using i32 = int;
               using i64 = long long;
               using f16 = u16;
               using bf16 = u16;
               using e4m3 = u8;
               using e5m2 = u8;
               using f32 = float;
               using f64 = double;

               template <typename T, int rank>
               struct Tensor {
                 T* data;
                 i64 sizes[rank], strides[rank];
               };
               template <typename T, int n>
               struct VectorOf {
                 typedef T Type __attribute__((vector_size(n * sizeof(T))));
               };
               template <typename T, int n>
               using Vector = typename VectorOf<T, n>::Type;

#define INLINE static inline __attribute__((always_inline))
#ifdef __AVX512F__
#define WIDEST 16
#else
#define WIDEST 8
#endif
#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, decltype(a == b){__VA_ARGS__})
#endif

               template <typename To, typename From>
               INLINE To bitcast(From from) {
                 To to;
                 __builtin_memcpy(&to, &from, sizeof to);
                 return to;
               }

               template <typename T, int n, typename Function, typename... Vectors>
               INLINE Vector<T, n> each(Function function, Vectors... vectors) {
                 Vector<T, n> result{};
                 for (int lane = 0; lane < n; ++lane) result[lane] = function(vectors[lane]...);
                 return result;
               }

               // Tuned for AMD's processors, GCC would read the vector from memory anew for each use.
               template <typename Floats>
               INLINE Floats in_register(Floats vector) {
#ifdef __AVX__
                 if constexpr (sizeof vector <= 4 * WIDEST) asm("" : "+v"(vector));
#endif
                 return vector;
               }

               template <int n, typename Table>
               INLINE Table look_up(Table table, Vector<i32, n> indices) {
                 Table found{};
#ifdef __AVX2__
                 if constexpr (sizeof table == 4 * n && (n == 8 || (n == 16 && WIDEST == 16))) {
                   asm("vpermps %2, %1, %0" : "=v"(found) : "v"(indices), "v"(table));
                   return found;
                 }
#endif
                 for (int lane = 0; lane < n; ++lane) found[lane] = table[indices[lane] & (n - 1)];
                 return found;
               }

               // Integers never trap: the lanes past the end of a row may hold anything.
               template <typename T>
               INLINE T divide(T a, T b) {
                 const T zero{}, one = zero + 1;
                 const auto negates = (b < zero) & (b + one == zero);
                 return b == zero ? zero : negates ? zero - a : a / ((b == zero) | negates ? one : b);
               }
               template <typename T>
               INLINE T remainder(T a, T b) {
                 return b == 0 ? T{} : a - divide(a, b) * b;
               }
               template <int top, typename T>
               INLINE T shift_left(T a, T b) {
                 return (b < 0) | (b > top) ? T{} : a << (b & top);
               }
               template <int top, typename T>
               INLINE T shift_right(T a, T b) {
                 return (b < 0) | (b > top) ? a >> top >> 1 : a >> (b & top);
               }

               template <typename T>
               INLINE T saturate(f64 x) {
                 const T most = T(-1) > 0 ? T(-1) : T(~0ull >> (65 - 8 * sizeof(T))), least = ~most;
                 return x != x ? 0 : x >= f64(most) ? most : x <= f64(least) ? least : T(x);
               }

               template <typename T>
               INLINE T minimum(T a, T b) {
                 return (b < a) | (a != a) ? b : a;
               }
               template <typename T>
               INLINE T maximum(T a, T b) {
                 return (b > a) | (a != a) ? b : a;
               }
#ifdef __AVX512DQ__
               INLINE Vector<f32, 16> maximum(Vector<f32, 16> a, Vector<f32, 16> b) {
                 asm("vrangeps $5, %1, %0, %0" : "+v"(a) : "v"(b));
                 return a;
               }
#elif defined(__aarch64__)
               INLINE Vector<f32, 4> maximum(Vector<f32, 4> a, Vector<f32, 4> b) {
                 asm("fmaxnm %0.4s, %0.4s, %1.4s" : "+w"(a) : "w"(b));
                 return a;
               }
#endif

               // Rounds once or twice, whichever is quicker.
               template <int n>
               INLINE Vector<f32, n> multiply_then_add(Vector<f32, n> a, Vector<f32, n> b, Vector<f32, n> c) {
#ifdef __clang__
#pragma clang fp contract(on)
#elif defined(__FMA__)
                 if constexpr (n == 4) return __builtin_ia32_vfmaddps(a, b, c);
                 if constexpr (n == 8) return __builtin_ia32_vfmaddps256(a, b, c);
#ifdef __AVX512F__
                 if constexpr (n == 16) return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#endif
#elif defined(__aarch64__)
                 if constexpr (n == 4) {
                   asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
                   return c;
                 }
#endif
                 return a * b + c;
               }

               template <int n>
               INLINE Vector<f32, n> multiply_add(Vector<f32, n> a, Vector<f32, n> b, Vector<f32, n> c) {
#ifdef __AVX512F__
                 if constexpr (n == 16) return multiply_then_add<n>(a, b, c);
#endif
#ifdef __FMA__
                 if constexpr (n == 4 || n == 8) return multiply_then_add<n>(a, b, c);
#elif defined(__aarch64__)
                 if constexpr (n == 4) return multiply_then_add<n>(a, b, c);
#elif defined(__x86_64__)
                 // The product is exact in f64. An inexact sum is rounded to odd, which makes the second rounding
                 // harmless.
                 using Wide = Vector<f64, n>;
                 using Bits = Vector<i64, n>;
                 const Wide product = __builtin_convertvector(a, Wide) * __builtin_convertvector(b, Wide);
                 const Wide addend = __builtin_convertvector(c, Wide), sum = product + addend, part = sum - product;
                 const Wide lost = (product - (sum - part)) + (addend - part), outward = sum < 0 ? -lost : lost;
                 const Bits odd = ((Bits)sum + (Bits)(outward < 0)) | ((Bits)((lost < 0) | (lost > 0)) & 1);
                 return __builtin_convertvector((Wide)odd, Vector<f32, n>);
#endif
                 return each<f32, n>([](f32 x, f32 y, f32 z) { return __builtin_fmaf(x, y, z); }, a, b, c);
               }

               // 2^x for x from 0 to 1: the polynomial with the least relative error that is exact at 0.
               template <int n>
               INLINE Vector<f32, n> exp2_of_fraction(Vector<f32, n> x) {
                 const Vector<f32, n> zero{};
                 Vector<f32, n> sum = multiply_then_add<n>(x, zero + 0.0018671305f, zero + 0.00901703f);
                 sum = multiply_then_add<n>(x, sum, zero + 0.055799913f);
                 sum = multiply_then_add<n>(x, sum, zero + 0.24016444f);
                 sum = multiply_then_add<n>(x, sum, zero + 0.6931513f);
                 return multiply_then_add<n>(x, sum, zero + 1.0f);
               }

               // Subnormal results, which are slow to compute with, are 0.
               template <int n>
               INLINE Vector<f32, n> exp2(Vector<f32, n> x) {
                 using Floats = Vector<f32, n>;
#ifdef __AVX512DQ__
                 if constexpr (n == 16) {
                   Floats fraction;
                   asm("vreduceps $9, %1, %0" : "=v"(fraction) : "0"(x));
                   const u16 normal = __builtin_ia32_cmpps512_mask(x, Floats{} - 126.0f, /* not less */ 5, -1, 4);
                   return __builtin_ia32_scalefps512_mask(exp2_of_fraction<n>(fraction), x, Floats{}, normal, 4);
                 }
#endif
#ifdef __AVX2__
                 if constexpr (n == 8) {
                   // Each of these two gives its second operand if that is a NaN.
                   x = __builtin_ia32_minps256(Floats{} + 128.0f, __builtin_ia32_maxps256(Floats{} - 127.0f, x));
                   const Floats whole = __builtin_ia32_roundps256(x, /* down */ 9);
                   return exp2_of_fraction<n>(x - whole) * (Floats)((__builtin_convertvector(whole, Vector<i32, n>) + 127) << 23);
                 }
#endif
                 x = x < -126.0f ? Floats{} - 127.0f : x > 128.0f ? Floats{} + 128.0f : x;
                 Vector<i32, n> whole = __builtin_convertvector(x, Vector<i32, n>);
                 whole += __builtin_convertvector(whole, Floats) > x;
                 return exp2_of_fraction<n>(x - __builtin_convertvector(whole, Floats)) * (Floats)((whole + 127) << 23);
               }

               template <int n>
               INLINE Vector<u32, n> zero_extend(Vector<u16, n> x) {
                 Vector<u32, n> wide = __builtin_convertvector(x, Vector<u32, n>);
#ifdef __AVX2__
                 if constexpr (n == 8 || (n == 16 && WIDEST == 16)) asm("vpmovzxwd %1, %0" : "=v"(wide) : "v"(x));
#endif
                 return wide;
               }

               template <int n>
               INLINE Vector<f32, n> from_bf16(Vector<u16, n> x) {
                 return (Vector<f32, n>)(zero_extend<n>(x) << 16);
               }

               template <int n>
               INLINE Vector<u16, n> to_bf16(Vector<f32, n> x) {
                 const auto bits = (Vector<u32, n>)x;
                 return __builtin_convertvector((x == x ? bits + 0x7FFF + (bits >> 16 & 1) : bits | 0x400000) >> 16, Vector<u16, n>);
               }

               template <int n>
               INLINE Vector<f32, n> from_f16(Vector<u16, n> x) {
                 using Floats = Vector<f32, n>;
                 using Bits = Vector<u32, n>;
#ifdef __F16C__
                 if constexpr (n == 8 || (n == 16 && WIDEST == 16)) {
                   Floats wide;
                   asm("vcvtph2ps %1, %0" : "=x"(wide) : "x"(x));
                   return wide;
                 }
#elif defined(__aarch64__)
                 if constexpr (n == 4) {
                   Floats wide;
                   asm("fcvtl %0.4s, %1.4h" : "=w"(wide) : "w"(x));
                   return wide;
                 }
#endif
                 const Bits bits = zero_extend<n>(x), size = bits & 0x7FFF;
                 const Bits subnormal = (Bits)(__builtin_convertvector((Vector<i32, n>)size, Floats) * 0x1p-24f);
                 const Bits normal = (size << 13) + (112 << 23);
                 return (Floats)((size < 0x400 ? subnormal : size < 0x7C00 ? normal : normal | 0x7F800000) | (bits ^ size) << 16);
               }

               template <int n>
               INLINE Vector<u16, n> to_f16(Vector<f32, n> x) {
                 using Floats = Vector<f32, n>;
                 using Bits = Vector<u32, n>;
#ifdef __F16C__
                 if constexpr (n == 8 || (n == 16 && WIDEST == 16)) {
                   Vector<u16, n> narrow;
                   asm("vcvtps2ph $0, %1, %0" : "=x"(narrow) : "x"(x));
                   return narrow;
                 }
#elif defined(__aarch64__)
                 if constexpr (n == 4) {
                   Vector<u16, n> narrow;
                   asm("fcvtn %0.4h, %1.4s" : "=w"(narrow) : "w"(x));
                   return narrow;
                 }
#endif
                 // Floats from 0.5 up are as far apart as f16's subnormals, so the addition rounds those.
                 const Bits size = (Bits)x & 0x7FFFFFFF, subnormal = (Bits)((Floats)size + 0.5f) - 0x3F000000;
                 const Bits normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
                 const Bits beyond = x == x ? Bits{} + 0x7C00 : Bits{} + 0x7E00;
                 const Bits code = size < 0x38800000 ? subnormal : size < 0x477FF000 ? normal : beyond;
                 return __builtin_convertvector(code | ((Bits)x ^ size) >> 16, Vector<u16, n>);
               }

               template <int n>
               INLINE Vector<f32, n> from_e5m2(Vector<u8, n> x) {
                 return from_f16<n>(__builtin_convertvector(x, Vector<u16, n>) << 8);
               }

               // In f16's fields the same bits are worth 2^8 times less. Only NaN carries out of them when 1 is added.
               template <int n>
               INLINE Vector<f32, n> from_e4m3(Vector<u8, n> x) {
                 const auto bits = __builtin_convertvector(x, Vector<u16, n>), size = bits & 0x7F;
                 return from_f16<n>((bits ^ size) << 8 | (size | ((size + 1) & 0x80)) << 7) * 256.0f;
               }

               // Saturates. Floats from `coarse` up are as far apart as the subnormals, so the addition rounds those.
               template <int n, int fraction_bits, int bias, u32 largest>
               INLINE Vector<u8, n> to_fp8(Vector<f32, n> x) {
                 using Bits = Vector<u32, n>;
                 constexpr u32 dropped = 23 - fraction_bits, coarse = (128 - bias + dropped) << 23;
                 const Bits size = (Bits)x & 0x7FFFFFFF;
                 const Bits subnormal = (Bits)((Vector<f32, n>)size + bitcast<f32>(coarse)) - coarse;
                 const Bits normal = (size - ((127 - bias) << 23) + ((1 << (dropped - 1)) - 1) + (size >> dropped & 1)) >> dropped;
                 const Bits code = size < (128 - bias) << 23 ? subnormal : normal < largest ? normal : Bits{} + largest;
                 return __builtin_convertvector((x == x ? code : Bits{} + 0x7F) | ((Bits)x ^ size) >> 24, Vector<u8, n>);
               }
               template <int n>
               INLINE Vector<u8, n> to_e4m3(Vector<f32, n> x) {
                 return to_fp8<n, 3, 7, 0x7E>(x);
               }
               template <int n>
               INLINE Vector<u8, n> to_e5m2(Vector<f32, n> x) {
                 return to_fp8<n, 2, 15, 0x7B>(x);
               }
  )cpp";
}

}  // namespace warpkiln::emit
