#include "emit/glsl_prelude.h"

#include <algorithm>
#include <string_view>

#include "numeric/fp8.h"

namespace warpkiln::emit {
namespace {

constexpr std::string_view glsl_head = R"(#version 460
#pragma use_vulkan_memory_model
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
)";

constexpr std::string_view glsl_common = R"(
#define u8 uint8_t
#define u16 uint16_t
#define u32 uint
#define i64 int64_t
#define __uint_as_float uintBitsToFloat
#define __float_as_uint floatBitsToUint
#define __byte_perm permute_bytes
u32 byte_of(u32 x, u32 y, u32 which) { return ((which & 4u) == 0u ? x : y) >> (which & 3u) * 8u & 0xffu; }
u32 permute_bytes(u32 x, u32 y, u32 which) {
  return byte_of(x, y, which) | byte_of(x, y, which >> 4) << 8 | byte_of(x, y, which >> 8) << 16 | byte_of(x, y, which >> 12) << 24;
}

// With GLSL's own min and max, a NaN may win.
spirv_instruction(set = "GLSL.std.450", id = 79) float minimum(float x, float y);
spirv_instruction(set = "GLSL.std.450", id = 80) float maximum(float x, float y);

// With a zero that the driver cannot see. Otherwise it may cancel this against a narrowing, and so skip a rounding.
#define widen_f16(x) unpackHalf2x16((x) | u32(block_count) >> 31)[0]
#define widen_bf16(x) uintBitsToFloat((x) << 16)
u32 narrow_bf16(float x) {
  const u32 bits = floatBitsToUint(x);
  return (bits & 0x7fffffffu) > 0x7f800000u ? 0x7fffu : bits + 0x7fffu + (bits >> 16 & 1u) >> 16;
}
#define pack_bf16(low, high) (narrow_bf16(low) | narrow_bf16(high) << 16)
)";

constexpr std::string_view halves_by_the_device =
    R"(spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
#define pack_f16(low, high) packFloat2x16(f16vec2(low, high))
)";

constexpr std::string_view halves_by_hand = R"(u32 narrow_f16(float x) {
  const u32 size = floatBitsToUint(x) & 0x7fffffffu;
  const u32 normal = min(size - 0x38000000u + 0xfffu + (size >> 13 & 1u) >> 13, 0x7c00u);
  const u32 code = size < 0x38800000u ? u32(roundEven(abs(x) * 16777216.0)) : size > 0x7f800000u ? 0x7e00u : normal;
  return code | floatBitsToUint(x) >> 16 & 0x8000u;
}
#define pack_f16(low, high) (narrow_f16(low) | narrow_f16(high) << 16)
)";

// The formats differ in their fraction bits, their bias and their largest code. Narrowing saturates.
constexpr std::string_view eight_bit_floats = R"(#define widen_e5m2(x) widen_fp8(x, 2u, 15u, 0x7bu)
#define widen_e4m3(x, place) widen_fp8((x) >> 8 * (place), 3u, 7u, 0x7eu)
float widen_fp8(u32 code, u32 fraction, u32 bias, u32 largest) {
  const u32 size = code & 0x7fu;
  const u32 subnormal = floatBitsToUint(float(size) * uintBitsToFloat(128u - bias - fraction << 23));
  const u32 normal = (size << 23u - fraction) + (127u - bias << 23);
  const u32 special = size == 0x7cu ? 0x7f800000u : 0x7fc00000u;
  return uintBitsToFloat((size > largest ? special : size >> fraction == 0u ? subnormal : normal) | (code & 0x80u) << 24);
}
#define pack_e5m2(a, b, c, d) pack_fp8(vec4(a, b, c, d), 2u, 15u, 0x7bu)
#define pack_e4m3(a, b, c, d) pack_fp8(vec4(a, b, c, d), 3u, 7u, 0x7eu)
u32 pack_fp8(vec4 x, u32 fraction, u32 bias, u32 largest) {
  const uvec4 size = floatBitsToUint(x) & 0x7fffffffu;
  const u32 dropped = 23u - fraction;
  const uvec4 subnormal = uvec4(roundEven(abs(x) * uintBitsToFloat(126u + bias + fraction << 23)));
  const uvec4 normal = size - (127u - bias << 23) + (1u << dropped - 1u) - 1u + (size >> dropped & 1u) >> dropped;
  const uvec4 number = mix(min(normal, largest), subnormal, lessThan(size, uvec4(128u - bias << 23)));
  const uvec4 code = mix(number, uvec4(0x7fu), greaterThan(size, uvec4(0x7f800000u))) | floatBitsToUint(x) >> 24 & 0x80u;
  return code.x | code.y << 8 | code.z << 16 | code.w << 24;
}
)";

constexpr std::string_view special_values =
    R"(spirv_execution_mode(capabilities = [4466], 4461, 32);  // SignedZeroInfNanPreserve
)";

constexpr std::string_view promised_fusion =
    R"(spirv_instruction(extensions = ["SPV_KHR_fma"], capabilities = [6030], id = 4427) float multiply_add(float x, float y, float z);
)";

}  // namespace

std::string glsl_prelude(const ir::Kernel& kernel, const target::VulkanAbilities& abilities) {
  bool matrices = false, bfloats = false, conversions = false;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    matrices |= op.code == ir::Opcode::cooperative_load;
    bfloats |= op.code == ir::Opcode::cooperative_load && kernel.type(op.result()).element == DType::bf16;
    conversions |= op.code == ir::Opcode::cooperative_convert && kernel.type(op.operands[0]).element == DType::f32;
  });
  std::string text(glsl_head);
  if (matrices) text += "#extension GL_KHR_cooperative_matrix : require\n";
  if (bfloats) text += "#extension GL_EXT_bfloat16 : require\n";
  if (conversions) text += "#extension GL_NV_cooperative_matrix2 : require\n";
  text += glsl_common;
  text += abilities.rounds_halves ? halves_by_the_device : halves_by_hand;
  const auto is_fp8 = [](const ir::Type& type) { return numeric::is_fp8(type.element); };
  if (std::any_of(kernel.types.begin(), kernel.types.end(), is_fp8)) text += eight_bit_floats;
  if (abilities.keeps_specials) text += special_values;
  text += abilities.fused_multiply_add ? promised_fusion : "#define multiply_add fma\n";
  return text;
}

}  // namespace warpkiln::emit
