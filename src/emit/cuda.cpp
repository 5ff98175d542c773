#include <fmt/format.h>

#include "emit/cuda_printer.h"
#include "emit/dialects.h"

namespace warpkiln::emit {
namespace {

using namespace ir;

constexpr std::string_view prelude =
    R"(#pragma nv_diag_suppress 68, 177, 550  // Negative literals that wrap, and unused names.
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
#define INLINE __device__ __forceinline__

template <typename Element, int rank> struct Tensor { Element* data; i64 sizes[rank], strides[rank]; };
struct alignas(64) TensorMap { u64 opaque[16]; };

INLINE float fast_exp2(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
INLINE float rough_tanh(float x) { float y; asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
INLINE float fast_divide(float x, float y) { float z; asm("div.full.f32 %0, %1, %2;" : "=f"(z) : "f"(x), "f"(y)); return z; }
INLINE float reciprocal(float x) { float y; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
INLINE u32 pack_f16(float low, float high) { u32 y; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low)); return y; }
INLINE u32 pack_bf16(float low, float high) { u32 y; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low)); return y; }
INLINE u32 multiply_bf16(u32 a, u32 b) { u32 y; asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(y) : "r"(a), "r"(b), "r"(0x80008000)); return y; }
INLINE u32 permute_bytes(u32 low, u32 high, u32 selector) { u32 y; asm("prmt.b32 %0, %1, %2, %3;" : "=r"(y) : "r"(low), "r"(high), "r"(selector)); return y; }
INLINE float widen_f16(u32 x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(u16(x))); return y; }
INLINE float widen_bf16(u32 x) { return __uint_as_float(x << 16); }
)";

// On Hopper ptxas works the address out anew in each loop, from a slow special register. Outside a cluster it is 1024.
constexpr std::string_view shared_base = R"(#if __CUDA_ARCH__ == 900
  constexpr u32 shared_base = 1024;
  if (__cvta_generic_to_shared(shared) != shared_base) __trap();
#else
  const u32 shared_base = __cvta_generic_to_shared(shared);
#endif)";

}  // namespace

std::string cuda_source(const Kernel& kernel, const target::Target& /*target*/) { return CudaPrinter(kernel).print(); }

void CudaPrinter::open_kernel() {
  write(prelude);
  write_fp8_conversions();
  Words all = parameters();
  for (const Op& op : kernel().body.ops) {
    if (op.code == Opcode::tensor_map)
      all.push_back(fmt::format("const __grid_constant__ TensorMap {}", name(op.result())));
  }
  open(fmt::format("extern \"C\" __global__ __launch_bounds__({}, {}) void {}(\n    {})",
                   kernel().attributes.count("threads"), kernel().attributes.count_or("resident_blocks", 1),
                   kernel().name, fmt::join(all, ",\n    ")));
  write("extern __shared__ __align__(1024) char shared[];");
  write(shared_base);
}

std::string CudaPrinter::shared_pointer(int offset) const {
  return fmt::format("__cvta_shared_to_generic(shared_base + {})", offset);
}

std::string CudaPrinter::loop_test(const Op& loop, const std::string& test) const {
  return loop.attributes.has("voted") ? fmt::format("__any_sync(~0u, {})", test) : test;
}

void CudaPrinter::print_instruction(const Op& op) {
  switch (op.code) {
    case Opcode::tensor_map: return;
    case Opcode::block_index: return define(op.result(), "blockIdx.x");
    case Opcode::block_count: return define(op.result(), "gridDim.x");
    case Opcode::thread_index: return define(op.result(), "threadIdx.x");
    case Opcode::atomic_maximum:
      return line("atomicMax({}, {});", pointer(op.operands[0], op.operands[1]), name(op.operands[2]));
    case Opcode::shuffle:
      return define(op.result(), [&, own = words(op.operands[0])](int index) {
        return fmt::format("__shfl_sync(~0u, {}, {})", own[index], name(op.operands[1]));
      });
    case Opcode::vote_any: return define(op.result(), fmt::format("__any_sync(~0u, {})", name(op.operands[0])));
    case Opcode::permute_bytes: return print_call(op, "permute_bytes");
    case Opcode::prefetch:
      if (op.operands.size() == 1) {
        return line(R"(asm volatile("prefetch.tensormap [%0];" :: "l"(&{}));)", name(op.operands[0]));
      }
      if (op.attributes.has("bytes")) {
        return line(R"(asm volatile("cp.async.bulk.prefetch.L2.global [%0], {};" :: "l"({}));)",
                    op.attributes.count("bytes"), pointer(op.operands[0], op.operands[1]));
      }
      return line(R"(asm volatile("prefetch.L2 [%0];" :: "l"({}));)", pointer(op.operands[0], op.operands[1]));
    case Opcode::await_launches:
      if (!op.attributes.has("no_wait")) write(R"(asm volatile("griddepcontrol.wait;" ::: "memory");)");
      if (op.attributes.has("holds_next")) return;
      return write(R"(asm volatile("griddepcontrol.launch_dependents;");)");
    case Opcode::sync_warp: return write("__syncwarp();");
    default: return print_ptx(op);
  }
}

}  // namespace warpkiln::emit
