// A plain tile matmul. It goes through the same passes as attention, which shows that they are general.
#pragma once

#include "lang/kernel.h"

namespace warpkiln::test {

struct MatmulSchedule {
  int rows = 128, columns = 128, contraction = 64;
  int depth = 3;
  lang::Team team{.warps = 8, .producer_warps = 4, .ping_pong = true};
  lang::Route route = lang::Route::staged;
  int alignment = 8;
};

/// c = a b^T, for bf16 a [M,K], b [N,K] and c [M,N]. Any number of blocks share out the tiles.
inline ir::Kernel matmul_kernel(const MatmulSchedule& schedule) {
  using lang::Value;
  return lang::build_kernel("matmul", schedule.team, [&] {
    const auto matrix = [&] {
      return lang::tensor_argument(DType::bf16, {ir::any_size, ir::any_size}, schedule.alignment);
    };
    const lang::GlobalTensor a = matrix();
    const lang::GlobalTensor b = matrix();
    const lang::GlobalTensor c = matrix();
    const lang::Ring a_ring = lang::ring(schedule.depth);
    const lang::Ring b_ring = lang::ring(schedule.depth);
    const auto pieces = [](const Value& size, int extent) { return (size + (extent - 1)) / extent; };
    const Value across = pieces(c.size(1), schedule.columns);
    const Value tiles = pieces(c.size(0), schedule.rows) * across;

    Value tile = lang::block_index();
    const auto multiply_one_tile = [&] {
      const Value row = tile / across * schedule.rows;
      const Value column = tile % across * schedule.columns;
      Value sum = lang::full(schedule.rows, schedule.columns, 0);
      for_range(0, pieces(a.size(1), schedule.contraction), [&](const Value& step) {
        const Value k = step * schedule.contraction;
        const Value left = load(a, {row, k}, schedule.rows, schedule.contraction, a_ring);
        const Value right = load(b, {column, k}, schedule.columns, schedule.contraction, b_ring);
        sum = dot(left, transpose(right), sum);
      });
      store(c, {row, column}, sum, schedule.route);
      tile += lang::block_count();
    };
    lang::while_loop([&] { return tile < tiles; }, multiply_one_tile);
  });
}

}  // namespace warpkiln::test
