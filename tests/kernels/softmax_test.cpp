// The fast softmax: what it must put aside for the second round, and what it need not.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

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

}  // namespace
}  // namespace warpkiln::kernels
