#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <limits>

#include "kernels/attention/attention.h"
#include "passes/pipeline.h"
#include "sim/simulator.h"

namespace warpkiln::kernels {
namespace {

// The block of sink tokens starts before key 0, which is more than an i32 away from the last key.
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

// To fill in zeros, TMA reads a tensor's first element. An H100 faults if that lies outside its memory.
TEST(AttentionArguments, StartEveryLoadedTensorAtItsOwnFirstElement) {
  std::array<float, 1> data{};
  const ir::TensorArgument tensor{data.data(), {1, 2, 300, 64}, {0, 64, 128, 1}};
  const AttentionOperands operands{.q = tensor, .k = tensor, .v = tensor, .out = tensor, .q_starts = {nullptr, {3}}};
  for (const auto starts : {std::optional<DType>(), std::optional(DType::i32)}) {
    const AttentionProblem problem{
        .dim = 64, .dim_v = 64, .left_window = true, .sink_tokens = true, .q_starts = starts, .k_starts = starts};
    const AttentionLaunch launch = attention_launch(problem, {}, operands, 1);
    for (const ir::Argument& argument : std::span<const ir::Argument>(launch.arguments).first(3)) {
      EXPECT_EQ(std::get<ir::TensorArgument>(argument).data, data.data());
    }
  }
}

TEST(AttentionArguments, LaunchABlockMapInProportionToTheTokensOfARaggedBatch) {
  const AttentionProblem problem{
      .dim = 64, .dim_v = 64, .q_starts = DType::i32, .k_starts = DType::i32, .mask = ScoreTensor{DType::boolean}};
  const auto blocks_for = [&](std::int64_t sequences) {
    const ir::TensorArgument tokens{nullptr, {1, 1, sequences * 1024, 64}};
    const AttentionOperands operands{.q = tokens, .k = tokens, .v = tokens, .q_starts = {nullptr, {sequences + 1}}};
    return attention_launch(problem, {}, operands, 1).map_blocks;
  };
  EXPECT_LE(blocks_for(1000), 100 * blocks_for(10));
}

}  // namespace
}  // namespace warpkiln::kernels
