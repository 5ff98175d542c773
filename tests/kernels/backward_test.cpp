// The backward pass's schedules against each target's limits, and its sums that do not depend on their order.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <regex>

#include "kernels/backward/sweep.h"
#include "lang/scatter.h"
#include "passes/pipeline.h"
#include "runtime/compile.h"
#include "support/launch.h"
#include "support/suite.h"
#include "warpkiln/error.h"

namespace warpkiln::kernels {
namespace {

ir::Kernel chosen_sweep(Gradient gives, const AttentionProblem& problem, const target::Target& target) {
  Sweep sweep = sweep_for(gives, problem, problem.dtype);
  sweep.schedule = choose_schedule(sweep, target).schedule;
  return sweep_kernel(sweep);
}

std::vector<Gradient> sweeps_of_heads(const AttentionProblem& problem, const target::Target& target) {
  if (has_room_for_both(problem, target)) return {Gradient::q, Gradient::k_and_v};
  return {Gradient::q, Gradient::k, Gradient::v};
}

TEST(SweepKernels, FitEveryTargetAtEveryHeadDim) {
  std::vector<std::pair<int, int>> dims{{576, 512}};
  if (test::is_full_run())
    dims.insert(dims.end(), {{8, 512},
                             {576, 8},
                             {64, 64},
                             {72, 72},
                             {128, 128},
                             {136, 120},
                             {192, 128},
                             {200, 200},
                             {256, 256},
                             {264, 264},
                             {384, 384}});
  for (const std::string& name : target::names()) {
    const target::Target& target = target::named(name);
    if (!target.is_gpu()) continue;
    for (const DType dtype : {DType::bf16, DType::f32}) {
      for (const auto& [dim, dim_v] : dims) {
        const AttentionProblem problem{.dtype = dtype, .dim = dim, .dim_v = dim_v, .causal = true};
        const auto expect_fit = [&](Gradient gives, const AttentionProblem& asked) {
          ir::Kernel kernel = chosen_sweep(gives, asked, target);
          EXPECT_NO_THROW(passes::lower(kernel, target)) << name << " " << asked.dim << " " << static_cast<int>(gives);
          EXPECT_LE(kernel.attributes.count_or("shared_bytes", 0), target.shared_bytes) << name << " " << asked.dim;
        };
        expect_fit(Gradient::k, problem);
        if (!test::is_full_run()) continue;
        for (const Gradient gives : sweeps_of_heads(problem, target)) expect_fit(gives, problem);
        AttentionProblem biased = problem;
        biased.bias = ScoreTensor{};
        expect_fit(Gradient::bias, biased);
      }
    }
  }
}

TEST(SweepKernels, OfKeysTakeStepsOf80WhereHopperHasRoom) {
  const auto step = [](Gradient gives, int dim) {
    return choose_schedule(sweep_for(gives, {.dim = dim, .dim_v = dim}, DType::bf16), target::named("sm_90a"))
        .schedule.step;
  };
  EXPECT_EQ(step(Gradient::k_and_v, 96), 80);
  EXPECT_EQ(step(Gradient::k_and_v, 128), 64);
  EXPECT_EQ(step(Gradient::k, 192), 80);
  EXPECT_EQ(step(Gradient::q, 192), 64);
}

TEST(SweepKernels, KeepTheirDotsInFlightOnHopper) {
  const target::Target& hopper = target::named("sm_90a");
  SKIP_IF_MISSING(runtime::missing_compiler(hopper));
  for (const int dim : {64, 96, 128, 160, 192, 256}) {
    if (dim != 128 && !test::is_full_run()) continue;
    const AttentionProblem problem{.dim = dim, .dim_v = dim, .causal = true};
    std::vector<Gradient> sweeps = sweeps_of_heads(problem, hopper);
    if (can_sweep_once(problem, hopper)) sweeps.push_back(Gradient::q_k_and_v);
    for (const Gradient gives : sweeps) {
      const std::string log = runtime::compile(chosen_sweep(gives, problem, hopper), hopper).log;
      EXPECT_THAT(log, testing::Not(testing::ContainsRegex("serialized|injected|warning"))) << dim;
      std::smatch spills;
      ASSERT_TRUE(std::regex_search(log, spills, std::regex(R"((\d+) bytes spill stores)"))) << log;
      // A few addresses may be spilled, but no tile and no loop's descriptors.
      EXPECT_LE(std::stoi(spills[1]), 64) << dim;
    }
  }
}

// Three blocks each add 2^31 - 1 to the first number 16 times, its negative to the second, and nothing far away.
TEST(ScatterKernels, CarryIntoTheHighWordAndSkipZeros) {
  const ir::Kernel kernel = lang::build_kernel("scatter", {.warps = 4}, [] {
    const lang::GlobalTensor sums = lang::tensor_argument(DType::i32, {2, 2});
    const lang::GlobalTensor peaks = lang::tensor_argument(DType::i32, {1, 1});
    const lang::Value kind = broadcast(lang::column_numbers(4), 16, 4);
    constexpr int most = 0x7fffffff;
    scatter_add(sums, where(kind < 2, kind * 2, 1 << 20), where(kind == 0, most, where(kind == 1, -most, 0)));
    scatter_maximum(peaks, lang::full(16, 1, 0, DType::i32), lang::row_numbers(16) + lang::block_index());
  });
  const test::Launch launch{{test::dense_matrix(DType::i32, 2, 2), test::dense_matrix(DType::i32, 1, 1)}, {}, 3};
  const auto expect_sums = [](const std::vector<test::Array>& arrays) {
    EXPECT_THAT(arrays[0].values(), testing::ElementsAre(-48, 23, 48, -24));
    EXPECT_THAT(arrays[1].values(), testing::ElementsAre(17));
  };
  expect_sums(test::interpret(kernel, launch));
  expect_sums(test::run_on("cpu", kernel, launch));
  for (const std::string& device : test::simulated_devices()) expect_sums(test::run_on(device, kernel, launch));
}

// Each of three blocks adds a tile of its elements' numbers, the last across the tensor's edges.
TEST(AccumulatingKernels, AddEveryBlocksTileOrAreRefused) {
  for (const int columns : {48, 64}) {
    const ir::Kernel kernel = lang::build_kernel("accumulate", {.warps = 4}, [&] {
      const lang::GlobalTensor sums = lang::tensor_argument(DType::f32, {ir::any_size, ir::any_size}, 4);
      const lang::Value start = lang::block_index() / 2 * 4;
      accumulate(sums, {start, start}, lang::row_numbers(64) * 64 + lang::column_numbers(columns));
    });
    const test::Launch launch{{test::dense_matrix(DType::f32, 64, columns)}, {}, 3};
    std::vector<double> expected;
    for (int row = 0; row < 64; ++row) {
      for (int column = 0; column < columns; ++column)
        expected.push_back(2 * (row * 64 + column) + (row < 4 || column < 4 ? 0 : (row - 4) * 64 + column - 4));
    }
    EXPECT_EQ(test::interpret(kernel, launch)[0].values(), expected);
    EXPECT_EQ(test::run_on("sim:sm_90a", kernel, launch)[0].values(), expected);
    for (const char* device : {"cpu", "sim:sm_80"}) {
      EXPECT_THAT([&] { test::run_on(device, kernel, launch); },
                  testing::ThrowsMessage<ArgumentError>(testing::HasSubstr("needs TMA")));
    }
  }
}

}  // namespace
}  // namespace warpkiln::kernels
