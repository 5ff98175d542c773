#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <limits>

#include "kernels/attention.h"
#include "passes/pipeline.h"
#include "sim/simulator.h"

namespace warpkiln::kernels {
namespace {

// Sink tokens add an axis to the keys, and on a GPU each size must fit an i32.
TEST(AttentionArguments, HoldTheLongestSequence) {
  constexpr int dim = 16;
  const AttentionProblem problem{.dtype = DType::f32,
                                 .out_dtype = DType::f32,
                                 .dim = dim,
                                 .dim_v = dim,
                                 .aligned = false,
                                 .left_window = true,
                                 .sink_tokens = true};
  const AttentionSchedule schedule{.queries = 16, .keys = 16, .warps = 1};
  using Row = std::array<float, dim>;
  const auto repeat = [](Row& row, std::int64_t rows) {
    return ir::TensorArgument{row.data(), {1, 1, rows, dim}, {0, 0, 0, 1}};
  };
  Row zeros{};
  Row ones{};
  Row out{};
  ones.fill(1);
  std::array<int, attention_counters> counters{};
  constexpr int keys = std::numeric_limits<int>::max();
  const AttentionOperands operands{.q = repeat(zeros, 1),
                                   .k = repeat(zeros, keys),
                                   .v = repeat(ones, keys),
                                   .out = repeat(out, 1),
                                   .counters = counters.data(),
                                   .from_the_end = true,
                                   .left = 27,
                                   .sink_tokens = 4};

  ir::Kernel kernel = attention_kernel(problem, schedule);
  passes::lower(kernel, target::named("sm_80"));
  const AttentionLaunch launch = attention_launch(problem, schedule, operands, 1);
  sim::simulate(kernel, launch.blocks, launch.arguments);
  EXPECT_THAT(out, testing::Each(1));
}

}  // namespace
}  // namespace warpkiln::kernels
