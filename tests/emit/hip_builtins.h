// clang's builtins for AMD GPUs, as functions on the host. clang reads this before a kernel's source while the test
// runs. It uses no standard header, to keep that quick.
#pragma once

#include "hip_thread.h"

namespace host {

using warpkiln::test::WaveRequest;
template <typename Element, int count>
using Vector = Element __attribute__((ext_vector_type(count)));
using Float8 = Vector<float, 8>;
using Float4 = Vector<float, 4>;

inline warpkiln::test::HipThread* thread;
inline bool fenced;  ///< From a release by the workgroup to the barrier after it. No other thread runs between the two.

struct Words {
  unsigned of[64];
};

inline Words gather(unsigned own, const char* chip = nullptr) {
  Words all{};
  thread->meet({.kind = WaveRequest::gather, .first = &own, .result = all.of, .chip = chip});
  return all;
}

inline unsigned long ballot(bool vote, int lanes) {
  const Words votes = gather(vote, lanes == 64 ? "gfx942" : nullptr);
  unsigned long bits = 0;
  for (int lane = 0; lane < lanes; ++lane) bits |= static_cast<unsigned long>(votes.of[lane]) << lane;
  return bits;
}

/// The modifiers negate, broadcast or reuse operands. None is simulated.
template <typename Operand, typename Sums, typename... Modifiers>
Sums multiply(const char* chip, const Operand& a, const Operand& b, Sums sums, Modifiers... modifiers) {
  if ((... || (modifiers != 0))) __builtin_trap();
  const bool brain = !__is_same(__remove_cvref(decltype(a[0])), _Float16);
  thread->meet({WaveRequest::multiply, &a, &b, &sums, brain, chip});
  return sums;
}

template <typename Indices, Indices... indices>
struct Arguments {
  template <typename... Parameters>
  static void pass(void (*kernel)(Parameters...), void** values) {
    kernel(*static_cast<Parameters*>(values[indices])...);
  }
};

template <typename... Parameters>
void call(void (*kernel)(Parameters...), void** values) {
  __make_integer_seq<Arguments, int, sizeof...(Parameters)>::pass(kernel, values);
}

}  // namespace host

#define amdgpu_flat_work_group_size(least, most) used
#define __hip_atomic_fetch_add(place, value, order, scope) __atomic_fetch_add(place, value, order)
#define __hip_atomic_fetch_max(place, value, order, scope) __atomic_fetch_max(place, value, order)

/// What clang calls to narrow to bf16. The C library's companion has it only from GCC 13 on.
extern "C" __bf16 __truncsfbf2(float x) {
  const auto word = __builtin_bit_cast(unsigned, x);
  const unsigned rounded = x != x ? word | 0x400000 : word + 0x7FFF + (word >> 16 & 1);
  return __builtin_bit_cast(__bf16, static_cast<unsigned short>(rounded >> 16));
}

inline unsigned __builtin_amdgcn_workitem_id_x() { return host::thread->index; }
inline unsigned __builtin_amdgcn_workgroup_id_x() { return host::thread->block; }
inline unsigned __builtin_amdgcn_grid_size_x() { return host::thread->grid_size; }
inline float __builtin_amdgcn_exp2f(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }
inline float __builtin_amdgcn_rcpf(float x) { return 1 / x; }

/// Selectors from 8 up give signs and constants.
inline unsigned __builtin_amdgcn_perm(unsigned high, unsigned low, unsigned selectors) {
  const unsigned long both = static_cast<unsigned long>(high) << 32 | low;
  unsigned word = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const unsigned selector = selectors >> shift & 0xFF;
    const bool ones = selector > 12 || (selector < 12 && (both >> (16 * (selector % 4) + 15) & 1) != 0);
    word |= (selector < 8 ? static_cast<unsigned>(both >> 8 * selector & 0xFF) : (ones ? 0xFF : 0)) << shift;
  }
  return word;
}

inline int __builtin_amdgcn_ds_bpermute(int address, int word) { return host::gather(word).of[address >> 2 & 63]; }
inline int __builtin_amdgcn_readlane(int word, int lane) { return host::gather(word).of[lane & 63]; }
inline unsigned __builtin_amdgcn_ballot_w32(bool vote) { return host::ballot(vote, 32); }
inline unsigned long __builtin_amdgcn_ballot_w64(bool vote) { return host::ballot(vote, 64); }

/// Each lane has a digit of the selectors, which names a lane of the other 16.
inline unsigned __builtin_amdgcn_permlanex16(unsigned /*old*/, unsigned word, unsigned low, unsigned high, bool, bool) {
  const unsigned lane = host::thread->index % 32;
  return host::gather(word).of[(~lane & 16) + ((lane % 16 < 8 ? low : high) >> 4 * (lane % 8) & 15)];
}

inline void __builtin_amdgcn_fence(int order, const char* scope, const char* /*memory*/ = nullptr) {
  if (order == __ATOMIC_RELEASE && __builtin_strcmp(scope, "workgroup") == 0) host::fenced = true;
}
inline void __builtin_amdgcn_s_barrier() {
  const bool fenced = host::fenced;
  host::fenced = false;
  host::thread->meet({.kind = host::WaveRequest::barrier, .number = fenced});
}
inline void __builtin_amdgcn_wave_barrier() { host::gather(0); }
inline void __builtin_amdgcn_sched_barrier(int /*may_cross*/) {}
inline void __builtin_amdgcn_sched_group_barrier(int /*kind*/, int /*count*/, int /*id*/) {}

#define MATRIX_BUILTIN(name, chip, Element, count, Sums)                                               \
  template <typename... Modifiers>                                                                     \
  Sums __builtin_amdgcn_##name(host::Vector<Element, count> a, host::Vector<Element, count> b, Sums c, \
                               Modifiers... modifiers) {                                               \
    return host::multiply(chip, a, b, c, modifiers...);                                                \
  }
MATRIX_BUILTIN(wmma_f32_16x16x16_f16_w32, "gfx1100", _Float16, 16, host::Float8)
MATRIX_BUILTIN(wmma_f32_16x16x16_bf16_w32, "gfx1100", short, 16, host::Float8)
MATRIX_BUILTIN(wmma_f32_16x16x16_f16_w32_gfx12, "gfx1201", _Float16, 8, host::Float8)
MATRIX_BUILTIN(wmma_f32_16x16x16_bf16_w32_gfx12, "gfx1201", short, 8, host::Float8)
MATRIX_BUILTIN(mfma_f32_16x16x16f16, "gfx942", _Float16, 4, host::Float4)
MATRIX_BUILTIN(mfma_f32_16x16x16bf16_1k, "gfx942", short, 4, host::Float4)

#define DEEP_MATRIX_BUILTIN(name, Element)                                                                 \
  inline host::Float8 __builtin_amdgcn_##name(bool negate_a, host::Vector<Element, 16> a, bool negate_b,   \
                                              host::Vector<Element, 16> b, short change_c, host::Float8 c, \
                                              bool reuse_a, bool reuse_b) {                                \
    return host::multiply("gfx1250", a, b, c, negate_a, negate_b, change_c, reuse_a, reuse_b);             \
  }
DEEP_MATRIX_BUILTIN(wmma_f32_16x16x32_f16, _Float16)
DEEP_MATRIX_BUILTIN(wmma_f32_16x16x32_bf16, __bf16)

inline host::Vector<short, 8> __builtin_amdgcn_ds_load_tr16_b128_v8i16(__attribute__((address_space(3)))
                                                                       host::Vector<short, 8>* place) {
  host::Vector<short, 8> elements = *place;
  host::thread->meet({.kind = host::WaveRequest::transpose, .result = &elements, .chip = "gfx1250"});
  return elements;
}

inline void __builtin_amdgcn_tensor_load_to_lds_d2(host::Vector<int, 4> group_0, host::Vector<int, 8> group_1,
                                                   int /*cache_policy*/) {
  host::thread->meet(
      {.kind = host::WaveRequest::tensor_load, .first = &group_0, .second = &group_1, .chip = "gfx1250"});
}

inline void __builtin_amdgcn_s_wait_tensorcnt(unsigned short unfinished) {
  host::thread->meet({.kind = host::WaveRequest::tensor_wait, .number = unfinished, .chip = "gfx1250"});
}
