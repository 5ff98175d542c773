// A sound kernel of each level, as the printer writes it.
#pragma once

#include <array>
#include <string_view>

namespace warpkiln::ir {

inline constexpr std::array<std::string_view, 3> examples{
    R"(tile kernel sums(%0: tensor f16[?x64] align 8, %1: tensor f32[?x?], %2: i32) warps=4 {
  %3 = ring depth=2 : ring
  %4 = constant value=0 : i32
  %5 = constant value=-inf : f32[64x64]
  %6 = for_range %4, %2, %5 : f32[64x64] (%7: i32, %8: f32[64x64]) {
    %9 = load %0, %7, %4, %3 : f16[64x64]
    %10 = transpose %9 : f16[64x64]
    %11 = dot %9, %10, %8 : f32[64x64]
    yield %11
  }
  %12 = less %4, %2 : bool
  %13 = if_else %12 : f32[64x1] {
    %14 = reduce %6 combine="add" : f32[64x1]
    yield %14
  } else {
    %15 = constant value=0.5 : f32[64x1]
    yield %15
  }
  store %1, %4, %4, %13 staged=1
}
)",
    R"(#0 = offsets (0,1) (0,2) (0,4) (0,8) (1,0) (2,0) (4,8) 8x(8,0) 1x(0,16)
#1 = offsets (1,0) (2,0) (4,0) (8,0) (0,1) (0,2) (8,4) 8x(0,8) 1x(16,0)
#2 = registers (0,1) (8,0) 8x(0,8), lanes (0,2) (0,4) (1,0) (2,0) (4,0), warps 4x(16,0)
#3 = registers (8,0), lanes (0,0) (0,0) (1,0) (2,0) (4,0), warps 4x(16,0)
async kernel square(%0: tensor bf16[?x16] align 8, %1: tensor f32[?x1]) producer_warps=4 warps=4 {
  %2 = ring depth=1 : ring
  %3 = block_index : i32
  role first_warp=4 registers=24 warps=4 {
    fill %0, %3, %3, %2
    yield
  }
  role first_warp=0 warps=4 {
    %4 = receive %2 : shared bf16[64x16] #0
    %5 = transpose %4 : shared bf16[16x64] #1
    %6 = start_dot %4, %5 : pending f32[64x64] #2
    %7 = await %6 in_flight=0 : f32[64x64] #2
    release %2, %4
    %8 = reduce %7 combine="maximum" : f32[64x1] #3
    store %1, %3, %3, %8
    yield
  }
}
)",
    R"(lane kernel copy(%0: tensor f16[?x64] align 8) shared_bytes=9216 threads=128 {
  %1 = tensor_map %0 box=[64, 64] swizzle_bytes=128 : tensor_map
  %2 = allocate offset=0 space="shared" : buffer f16[4096]
  %3 = allocate offset=8192 space="shared" : buffer i64[1]
  %4 = constant value=0 : i32
  barrier_init %3, %4 count=1
  tensor_load %1, %2, %4, %3, %4, %4, %4
  barrier_wait %3, %4, %4
  %5 = load_matrix %2, %4 transposed=0 : f16[8]
  %6 = wgmma_fence %5 : f16[8]
  %7 = wgmma %6, %4 b_high=1073741888 b_transposed=0 type="f16" : f32[4]
  wgmma_commit
  %8 = wgmma_wait %7 in_flight=0 : f32[4]
  %9 = pick %8 indices=[3, 0] : f32[2]
  %10 = bitcast %9 : f16[4]
  write %0, %4, %10
}
)"};

}  // namespace warpkiln::ir
