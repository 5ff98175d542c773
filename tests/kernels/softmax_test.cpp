// What the fast softmax must put aside for the second round and what it need not, and the careful one at the extremes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/attention/attention.h"
#include "support/launch.h"

namespace warpkiln::kernels {
namespace {

using testing::DoubleNear;
using testing::Each;

constexpr int extent = 16;  // Of a tile, a block and a head.
constexpr AttentionSchedule schedule{.queries = extent, .keys = extent, .warps = 1};

/// One tile of queries, whose score for a key is the first element of that key.
struct Call {
  Call(const AttentionProblem& problem, int keys)
      : problem(problem),
        q(test::dense_matrix(problem.dtype, extent, extent)),
        k(test::dense_matrix(problem.dtype, keys, extent)),
        v(k),
        out(test::dense_matrix(problem.out_dtype, extent, extent)) {
    for (int query = 0; query < extent; ++query) q.set(query * extent, 1);
  }

  void set_key(int key, double score, double value) {
    k.set(key * extent, score);
    for (int column = 0; column < extent; ++column) v.set(key * extent + column, value);
  }

  std::vector<double> interpret(const ir::Kernel& kernel, AttentionOperands operands) {
    const auto view = [](test::Array& array) {
      return ir::TensorArgument{
          array.memory.data(), {1, 1, array.view.sizes[0], extent}, {array.count(), array.count(), extent, 1}};
    };
    std::array<int, attention_counters> counters{};
    operands.q = view(q);
    operands.k = view(k);
    operands.v = view(v);
    operands.out = view(out);
    operands.counters = counters.data();
    const AttentionLaunch launch = attention_launch(problem, schedule, operands, 1);
    sim::interpret(kernel, launch.blocks, launch.arguments);
    return out.values();
  }

  AttentionProblem problem;
  test::Array q, k, v, out;
};

TEST(FastSoftmax, LosesNoKeyWhoseWeightIsNearTheEndOfF32) {
  const AttentionProblem problem{DType::f16, DType::f32, extent, extent};
  const ir::Kernel kernel = attention_kernel(problem, schedule);
  // The last block sets the reference to 0, and e^88 is 2^127.
  for (const double score : {20.0, 80.0, 87.0, 87.5, 88.0, 88.5, 89.0, 200.0}) {
    Call call(problem, 3 * extent);
    call.set_key(0, score, 1);
    call.set_key(extent, score, 3);
    EXPECT_THAT(call.interpret(kernel, {}), Each(DoubleNear(2, 2e-3))) << score;
  }
}

TEST(FastSoftmax, NeedsNoSecondRoundWhereverTheDiagonalLies) {
  for (const bool left_window : {false, true}) {
    const AttentionProblem problem{.dtype = DType::f32,
                                   .out_dtype = DType::f32,
                                   .dim = extent,
                                   .dim_v = extent,
                                   .causal = true,
                                   .left_window = left_window};
    ir::Kernel kernel = attention_kernel(problem, schedule);
    ASSERT_EQ(kernel.body.ops.back().code, ir::Opcode::for_range);
    kernel.body.ops.pop_back();  // The second round.
    for (int diagonal = 0; diagonal < 3 * extent; ++diagonal) {
      Call call(problem, diagonal + extent);
      for (int key = 0; key < diagonal + extent; ++key) call.set_key(key, 0, 1);
      EXPECT_THAT(call.interpret(kernel, {.diagonal = diagonal, .left = 2 * extent - 1}), Each(DoubleNear(1, 1e-6)))
          << diagonal;
    }
  }
}

TEST(SoftCap, MayBeFarSmallerThanTheScale) {
  const AttentionProblem problem{.out_dtype = DType::f32, .dim = extent, .dim_v = extent, .softcap = true};
  Call call(problem, extent);
  for (int key = 0; key < extent; ++key) call.set_key(key, key % 2, 3);
  AttentionOperands operands{.scale = 8};
  operands.softcap = 1.2e-38;
  EXPECT_THAT(call.interpret(attention_kernel(problem, schedule), operands), Each(DoubleNear(3, 1e-6)));
}

TEST(CarefulSoftmax, ARowThatSeesOneKeyRoundsToItsValue) {
  AttentionSchedule fused = schedule;
  fused.fast_loop = false;
  fused.fuse_scale = true;
  for (const auto& [dtype, half_step] : {std::pair{DType::bf16, 0x1p-9}, std::pair{DType::f16, 0x1p-12}}) {
    const AttentionProblem problem{dtype, DType::f32, extent, extent};
    const ir::Kernel kernel = attention_kernel(problem, fused);
    for (int step = 0; step < 60; ++step) {
      Call call(problem, 2 * extent);
      call.set_key(0, 1001, 1);
      EXPECT_THAT(call.interpret(kernel, {.scale = std::pow(1.17, step)}), Each(DoubleNear(1, half_step))) << step;
    }
  }
}

TEST(CarefulSoftmax, FusesAnyScaleAtAnySizeOfScore) {
  const AttentionProblem problem{DType::bf16, DType::f32, extent, extent};
  AttentionSchedule fused = schedule;
  fused.fast_loop = false;
  fused.fuse_scale = true;
  const ir::Kernel kernel = attention_kernel(problem, fused);
  for (const double scale : {0.3, -0.3, 0.0, 1e-35, 1e35}) {
    for (const double size : {0.0, 0x1p10, -0x1p20, 0x1p23, -0x1p23, 0x1.fp23, 0x1p100}) {
      if (std::abs(scale * size) > 1e38) continue;
      // Three keys in each block stand `size` above the rest. The second column, of zeros and ones, tells them apart.
      Call call(problem, 3 * extent);
      for (int query = 0; query < extent; ++query) call.q.set(query * extent + 1, 1);
      std::vector<double> scores;
      for (int key = 0; key < 3 * extent; ++key) {
        const double base = size < 0 || key % extent < 3 ? size : 0;
        const double step = key % 5 < 2 ? 1 : 0;
        call.set_key(key, base, key);
        call.k.set(key * extent + 1, step);
        scores.push_back((base + step) * scale);
      }
      const double top = std::ranges::max(scores);
      double sum = 0;
      double weighted = 0;
      for (int key = 0; key < 3 * extent; ++key) {
        sum += std::exp(scores[key] - top);
        weighted += std::exp(scores[key] - top) * key;
      }
      // A negative scale is applied in f32, whose steps at 2^23 are a good part of the difference.
      const double slack = scale < 0 && std::abs(size) >= 0x1p20 ? 0.02 : 0x1p-8;
      EXPECT_THAT(call.interpret(kernel, {.scale = scale}), Each(DoubleNear(weighted / sum, slack * weighted / sum)))
          << scale << " " << size;
    }
  }
}

}  // namespace
}  // namespace warpkiln::kernels
