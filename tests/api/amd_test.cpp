// Attention on the simulated AMD chips. A full run also gives them every suite that is for every device.
#include <gtest/gtest.h>

#include <string>

#include "api/problem.h"

namespace warpkiln::test {
namespace {

class AmdAttentionKernels : public testing::TestWithParam<std::string> {
 protected:
  static testing::AssertionResult is_right_there(const Shape& shape, const AttentionOptions& options = {}) {
    Problem problem(shape, options);
    problem.run("sim:" + GetParam());
    return problem.is_right();
  }
};

INSTANTIATE_TEST_SUITE_P(, AmdAttentionKernels, testing::Values("gfx1100", "gfx1201", "gfx942", "gfx1250"),
                         [](const auto& info) { return info.param; });

TEST_P(AmdAttentionKernels, StaysWithinTwiceTheUnfusedError) {
  EXPECT_TRUE(is_right_there({.dtype = DType::f16, .seq_q = 70, .seq_k = 200, .dim = 48}, {.causal = true}));
  EXPECT_TRUE(is_right_there({.dtype = DType::bf16, .seq_q = 20, .seq_k = 200, .dim = 128}));
}

TEST_P(AmdAttentionKernels, TakesTheWidestHeadsAndAnyStrides) {
  EXPECT_TRUE(is_right_there({.seq_q = 3, .seq_k = 40, .dim = 576, .dim_v = is_full_run() ? 512 : 16}));
  EXPECT_TRUE(is_right_there({.seq_q = 5, .seq_k = 70, .dim = 20, .arrangement = Arrangement::reversed}));
  EXPECT_TRUE(is_right_there({.dtype = DType::f32, .seq_q = 5, .seq_k = 40, .dim = 16}));
}

// The scores are 4096 and 4097, which f16 cannot tell apart: rounded, they would give a mean of 0.5.
TEST_P(AmdAttentionKernels, KeepsItsScoresInF32) {
  Problem problem({.dtype = DType::f16, .seq_k = 2, .dim = 16}, {.scale = 1.0});
  problem.q.fill([](Index at) { return at[3] == 0 ? 64 : 1; });
  problem.k.fill([](Index at) { return at[3] == 0 ? 64 : (at[3] == 1 ? at[2] : 0); });
  problem.v.fill([](Index at) { return at[2]; });
  problem.run("sim:" + GetParam());
  EXPECT_NEAR(problem.out.at({0, 0, 0, 0}), 0.73106, 1e-3);
}

}  // namespace
}  // namespace warpkiln::test
