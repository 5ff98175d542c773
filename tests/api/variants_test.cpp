// The options that change which keys are seen and how they are weighed.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <thread>

#include "api/attention/attention.h"
#include "api/placement.h"
#include "api/problem.h"
#include "numeric/dtype.h"
#include "support/vulkan.h"

namespace warpkiln::test {
namespace {

using testing::AnyOf;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::Pointwise;

double wave(std::int64_t index) { return std::sin(static_cast<double>(index * index % 1009)); }

testing::AssertionResult runs_right_on(const std::string& device, Problem& problem) {
  problem.run(device);
  return problem.is_right();
}

class Variants : public OnEveryDevice {
 protected:
  static testing::AssertionResult runs_right(Problem& problem) { return runs_right_on(device(), problem); }

  static testing::AssertionResult runs_right(const Shape& shape, const AttentionOptions& options) {
    Problem problem(shape, options);
    return runs_right(problem);
  }

  /// With q = 0 all products are equal. The output is f32, and each value is its key's number unless one is given.
  static Problem level(Shape shape, const AttentionOptions& options, std::optional<double> value = {}) {
    shape.out_dtype = DType::f32;
    Problem problem(shape, options);
    problem.q.fill(0.0);
    problem.v.fill([&](Index index) { return value.value_or(index[2]); });
    problem.run(device());
    return problem;
  }
};

/// Each of these has kernels of its own, which cost the CPU a run of the C++ compiler. It takes them in a full run.
class MoreVariants : public Variants {
 protected:
  void SetUp() override {
    if (is_cpu() && !is_full_run()) GTEST_SKIP() << "runs with WARPKILN_TEST_FULL=1";
    Variants::SetUp();
  }
};

INSTANTIATE_TEST_SUITE_P(, Variants, testing::ValuesIn(OnEveryDevice::names()), OnEveryDevice::label);
INSTANTIATE_TEST_SUITE_P(, MoreVariants, testing::ValuesIn(OnEveryDevice::names()), OnEveryDevice::label);

TEST_P(MoreVariants, OnlyMinusInfinityInABiasHides) {
  constexpr std::int64_t keys = 320;
  const Array bias(DType::f32, {keys, keys}, [](std::int64_t index) {
    const std::int64_t back = index / keys - index % keys;
    if (index / keys == 200) return -infinity;
    if (index / keys == 201) return double{std::numeric_limits<float>::lowest()};
    return back >= 0 && back <= 9 ? 0 : -infinity;
  });
  const Problem problem = level({.seq_q = keys, .seq_k = keys}, {.bias = bias.view()}, 1);
  for (std::int64_t query = 0; query < keys; ++query) {
    EXPECT_NEAR(problem.out.at({0, 0, query, 5}), query == 200 ? 0 : 1, 1e-2) << query;
    if (query == 200 || query == 201) continue;
    EXPECT_NEAR(problem.lse.at({0, 0, query, 0}), std::log(std::min<std::int64_t>(query + 1, 10)), 1e-4) << query;
  }
  EXPECT_EQ(problem.lse.at({0, 0, 200, 0}), -infinity);
  EXPECT_TRUE(std::isfinite(problem.lse.at({0, 0, 201, 0})));
}

TEST_P(MoreVariants, SinkLogitsAloneAndOverwhelming) {
  const Array logits(DType::f32, {0.5, 100});
  const Problem problem =
      level({.heads = 2, .seq_q = 9, .seq_k = 8}, {.causal = true, .sink_logits = logits.view()}, 1);
  EXPECT_EQ(problem.out.at({0, 0, 0, 0}), 0);
  EXPECT_NEAR(problem.lse.at({0, 0, 0, 0}), 0.5, 1e-6);
  EXPECT_NEAR(problem.out.at({0, 1, 8, 0}), 0, 1e-40);
  EXPECT_NEAR(problem.lse.at({0, 1, 8, 0}), 100, 1e-4);
}

TEST_P(MoreVariants, AWindowOfZeroIsNotOff) {
  for (const int left : {3, 0}) {
    const Problem problem =
        level({.dtype = DType::f16, .seq_q = 300, .seq_k = 300}, {.causal = true, .window = {.left = left}});
    for (int query = left; query < 300; ++query) {
      ASSERT_NEAR(problem.out.at({0, 0, query, 0}), query - left / 2.0, 1e-3) << left;
    }
  }
}

TEST_P(MoreVariants, WindowsAtAnyOffsetAndOfAnyWidth) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  constexpr std::int64_t far = std::int64_t{1} << 40;
  const std::vector<std::array<std::int64_t, 4>> cases{
      {0, 5, 7, 1},        {-30, 200, 3, 150},    {260, 9, 0, 4},           {far, far - 100, 0, 2},
      {far, 0, 0, 3},      {-far, 0, far + 9, 1}, {most, most, most, most}, {-most - 1, most, most, 1},
      {100, most, most, 1}};
  for (const auto& [offset, left, right, sinks] : cases) {
    EXPECT_TRUE(
        runs_right({.seq_q = 40, .seq_k = 280}, {.q_offset = offset, .window = {left, right}, .sink_tokens = sinks}))
        << offset << ", " << left << ", " << right;
  }
}

TEST_P(MoreVariants, ACapDoesNotShowAHiddenKey) {
  Problem problem({.seq_q = 2, .seq_k = 2}, {.causal = true, .softcap = 1});
  problem.v.fill([](Index index) { return index[2] == 0 ? 1 : 1000; });
  EXPECT_TRUE(runs_right(problem));
  EXPECT_EQ(problem.out.at({0, 0, 0, 0}), 1);
}

TEST_P(MoreVariants, SlopesGoByQueryHeadAndDistanceFromTheDiagonal) {
  const Array slopes(DType::f32, {0.5, 0.25, 0.125, 0.0625});
  const Problem problem =
      level({.heads = 4, .kv_heads = 1, .seq_k = 3}, {.causal = true, .alibi_slopes = slopes.view()});
  EXPECT_THAT(problem.lse.values(), Pointwise(DoubleNear(1e-4), {0.6803, 0.8693, 0.9788, 1.0374}));
}

TEST_P(MoreVariants, AMaskHidesNanInKAndMayHideAll) {
  const Array mask(DType::boolean, {2, 2}, [](std::int64_t index) { return index == 0; });
  Problem problem({.seq_q = 2, .seq_k = 2}, {.mask = mask.view()});
  problem.k.fill([](Index index) { return index[2] == 1 ? not_a_number : 1; });
  problem.run(device());
  EXPECT_EQ(problem.out.at({0, 0, 0, 7}), problem.v.at({0, 0, 0, 7}));
  EXPECT_EQ(problem.out.at({0, 0, 1, 7}), 0);
  EXPECT_EQ(problem.lse.at({0, 0, 1, 0}), -infinity);
}

TEST_P(MoreVariants, BiasesAndMasksBroadcastOnAnyAxis) {
  const Shape shape{.batch = 2, .heads = 3, .seq_q = 17, .seq_k = 24};
  for (const std::vector<std::int64_t>& axes : std::vector<std::vector<std::int64_t>>{
           {}, {24}, {17, 1}, {17, 24}, {3, 1, 24}, {2, 1, 17, 24}, {2, 3, 1, 1}, {3, 17, 24}, {2, 3, 17, 24}}) {
    const Array bias(DType::f16, axes, wave);
    const Array mask(DType::boolean, axes, [](std::int64_t index) { return index % 3 != 1; });
    EXPECT_TRUE(runs_right(shape, {.bias = bias.view(), .mask = mask.view()})) << testing::PrintToString(axes);
  }
}

TEST_P(MoreVariants, ExpandedAndMisalignedViews) {
  const Array mask(DType::boolean, {2, 1, 1, 33}, [](std::int64_t index) { return index % 33 < 20 + index / 33; });
  EXPECT_TRUE(runs_right({.batch = 2, .heads = 8, .seq_q = 5, .seq_k = 33, .arrangement = Arrangement::one_head},
                         {.mask = mask.view()}));
  const Array bias(DType::f16, {17, 17}, wave);
  EXPECT_TRUE(
      runs_right({.dtype = DType::f16, .heads = 2, .seq_q = 17, .seq_k = 17, .arrangement = Arrangement::shifted},
                 {.bias = bias.view()}));
}

TEST_P(MoreVariants, RowsOfABiasTwoToTheThirtyElementsApart) {
  const std::int64_t stride = far_stride(device());
  constexpr std::int64_t row_bytes = 16;
  runtime::Device& place = runtime::device_named(device());
  const Array dense(DType::bf16, {3, 8}, wave);
  const runtime::Memory memory = place.allocate(4 * stride + row_bytes);
  Tensor far = Tensor::dense(memory.get(), DType::bf16, {3, 8}, api::location_of(place));
  far.strides[0] = stride;
  for (int row = 0; row < 3; ++row) {
    place.copy_to_device(static_cast<char*>(far.data) + 2 * stride * row,
                         static_cast<char*>(dense.view().data) + row * row_bytes, row_bytes, nullptr);
  }
  Problem problem({.seq_q = 3, .seq_k = 8}, {.bias = far});
  problem.run(device());
  problem.options.bias = dense.view();
  EXPECT_TRUE(problem.is_right());
}

TEST_P(Variants, NanLeftOfEveryWindowNeverArrives) {
  for (const int sinks : {3, 130}) {
    Problem problem({.seq_q = 70, .seq_k = 500}, {.causal = true, .window = {.left = 21}, .sink_tokens = sinks});
    for (Buffer* buffer : {&problem.k, &problem.v}) {
      buffer->fill([&](Index at) { return at[2] >= sinks && at[2] < 409 ? not_a_number : buffer->at(at); });
    }
    EXPECT_TRUE(runs_right(problem)) << sinks;
  }
}

TEST_P(Variants, EachRaggedSequenceIsItsOwnProblem) {
  // The second sequence and the last two tokens hold NaN.
  const Array q_starts(DType::i32, {0, 0, 1, 1, 2, 4, 150});
  const Array k_starts(DType::i64, {0, 4, 7, 7, 12, 12, 160});
  Problem problem({.heads = 9, .kv_heads = 3, .seq_q = 152, .seq_k = 162},
                  {.causal = true, .cu_seqlens_q = q_starts.view(), .cu_seqlens_k = k_starts.view()});
  problem.q.fill([&](Index at) { return at[2] >= 150 ? not_a_number : problem.q.at(at); });
  for (Buffer* buffer : {&problem.k, &problem.v}) {
    buffer->fill([&](Index at) { return at[2] < 7 || at[2] >= 160 ? not_a_number : buffer->at(at); });
  }
  EXPECT_TRUE(runs_right(problem));
  EXPECT_TRUE(std::isnan(problem.out.at({0, 8, 0, 0})));
  for (const int token : {2, 3, 150, 151}) {
    EXPECT_EQ(problem.out.at({0, 8, token, 63}), 0) << token;
    EXPECT_EQ(problem.lse.at({0, 8, token, 0}), -infinity) << token;
  }
}

TEST_P(MoreVariants, RaggedBatchesOfNothing) {
  for (const std::vector<double>& starts : {std::vector{0.0}, {0, 0, 0}}) {
    const Array offsets(DType::i32, starts);
    for (const int keys : {0, 5}) {
      Problem problem({.seq_q = 3, .seq_k = keys}, {.cu_seqlens_q = offsets.view(), .cu_seqlens_k = offsets.view()});
      problem.run(device());
      EXPECT_THAT(problem.out.values(), Each(0.0));
    }
  }
}

/// The public call refuses bad offsets on the host, so this goes past its checks, as offsets on a GPU do.
void run_unchecked(const Problem& problem, const std::string& device) {
  runtime::Device& place = runtime::device_named(device);
  api::Stage stage(place, nullptr);
  const Tensor placed = stage.input(*problem.options.cu_seqlens_q);
  const api::AttentionPlan plan(place, stage.input(problem.view_of(problem.q)), stage.input(problem.view_of(problem.k)),
                                stage.input(problem.view_of(problem.v)), stage.output(problem.view_of(problem.out)),
                                {.cu_seqlens_q = placed, .cu_seqlens_k = placed});
  plan.launch(nullptr);
  stage.finish();
}

TEST_P(MoreVariants, TokensBeforeTheFirstOffsetSeeNothing) {
  const Array offsets(DType::i32, {7, 9, 10});
  Problem problem({.seq_q = 10, .seq_k = 10}, {.cu_seqlens_q = offsets.view()});
  problem.v.fill([](Index at) { return at[2] < 7 ? not_a_number : at[2] < 9 ? 1 : 2; });
  run_unchecked(problem, device());
  std::vector<double> column(10);
  for (int token = 0; token < 10; ++token) column[token] = problem.out.at({0, 0, token, 0});
  EXPECT_THAT(column, testing::ElementsAre(0, 0, 0, 0, 0, 0, 0, 1, 1, 2));
}

TEST_P(MoreVariants, BadOffsetsStayWithinTheTensors) {
  for (const std::vector<double>& starts : {std::vector<double>{0, 900, 3}, {-5, 2e9, -2e9}, {7, 3, 1}, {0, 10, 2e9}}) {
    const Array offsets(DType::i32, starts);
    Problem problem({.seq_q = 10, .seq_k = 10}, {.cu_seqlens_q = offsets.view()});
    try {
      run_unchecked(problem, device());
    } catch (const Error& error) {
      // Offsets that fall give two sequences the same rows, which the simulator sees. Any other fault is one.
      EXPECT_THAT(error.what(), testing::StartsWith("race: this write of global memory"));
    }
    EXPECT_TRUE(problem.out.poison_is_intact());
  }
}

TEST_P(Variants, DropoutHasOnePatternWhateverTheTiling) {
  const Array seed(DType::i64, {-0x1p40 + 5});
  Problem problem({.batch = 2, .heads = 2, .seq_q = 64, .seq_k = 64, .out_dtype = DType::f32},
                  {.dropout = 0.25, .seed = seed.view()});
  problem.q.fill(0.0);
  problem.v.fill([](Index index) { return index[2] == index[3] ? 1 : 0; });
  EXPECT_TRUE(runs_right(problem));
  const std::vector<double> weights = problem.out.values();
  EXPECT_THAT(weights, Each(AnyOf(0.0, DoubleNear(1.0 / 48, 1e-6))));
  EXPECT_THAT(problem.lse.values(), Each(DoubleNear(std::log(64), 1e-5)));
  std::set<std::vector<double>> patterns;
  for (auto head = weights.begin(); head != weights.end(); head += 4096) patterns.emplace(head, head + 4096);
  EXPECT_EQ(patterns.size(), 4U);

  AttentionOptions other = problem.options;
  other.seed = -(std::int64_t{1} << 40) + 5;
  other.device = device();
  problem.out.fill(7);
  api::attention(problem.q.view(), problem.k.view(), problem.v.view(), problem.out.view(), other, "keys=32");
  EXPECT_THAT(problem.out.values(), Pointwise(DoubleNear(1e-6), weights));
}

TEST_P(MoreVariants, DropoutOfASingleKeyAndOfAll) {
  const std::vector<double> half = level({.seq_q = 1000}, {.dropout = 0.5}, 1).out.values();
  EXPECT_THAT(half, Each(AnyOf(0.0, DoubleNear(2, 1e-5))));
  EXPECT_NEAR(std::accumulate(half.begin(), half.end(), 0.0) / static_cast<double>(half.size()), 1, 0.13);
  EXPECT_THAT(level({.seq_q = 1000}, {.dropout = 1}, 1).out.values(), Each(0.0));
}

TEST_P(MoreVariants, DropoutDiffersBetweenHeadsOfTwoToTheThirtyTwoScores) {
  if (!has_time()) GTEST_SKIP() << "runs with WARPKILN_TEST_FULL=1";
  const Problem problem = level({.heads = 2, .seq_q = 65536, .seq_k = 65536, .dim = 8},
                                {.causal = true, .window = {.left = 7}, .dropout = 0.5}, 1);
  int equal = 0;
  for (int query = 0; query < 65536; ++query) {
    equal += problem.out.at({0, 0, query, 0}) == problem.out.at({0, 1, query, 0}) ? 1 : 0;
  }
  EXPECT_NEAR(equal / 65536.0, 12870 / 65536.0, 0.01) << "the chance that two sets of 8 coins show as many heads";
}

TEST_P(Variants, MasksOfManyBlocksNeedNoNewKernelAtOtherLengths) {
  std::optional<std::int64_t> compiles;
  for (const std::int64_t keys : {2500, 2304, 2177}) {
    // Runs of hidden, seen and mixed blocks, which differ between the heads.
    const Array mask(DType::boolean, {2, 70, keys}, [&](std::int64_t index) {
      const std::int64_t run = (index % keys / 300 + index / keys / 70) % 3;
      return run == 0 || (run == 1 && wave(index) > 0);
    });
    EXPECT_TRUE(runs_right({.heads = 2, .seq_q = 70, .seq_k = keys, .dim = 16}, {.mask = mask.view()})) << keys;
    EXPECT_EQ(stats().compiles, compiles.value_or(stats().compiles));
    compiles = stats().compiles;
  }
}

TEST_P(MoreVariants, AMapMayStartWithEmptyWords) {
  const MaskMod late = [](Traced, Traced head, Traced, Traced key) { return key > 2100 + 60 * head; };
  EXPECT_TRUE(runs_right({.heads = 2, .seq_q = 70, .seq_k = 2500, .dim = 16}, {.mask_mod = late}));
}

TEST_P(MoreVariants, OneLongSequenceAmongShortOnesIsMappedWhole) {
  const Array q_starts(DType::i32, {0, 1, 2, 3, 4});
  const Array k_starts(DType::i32, {0, 3, 2300, 2301, 2310});
  const MaskMod far_apart = [](Traced, Traced, Traced, Traced key) { return key % 1100 < 2; };
  EXPECT_TRUE(runs_right({.seq_q = 4, .seq_k = 2310, .dim = 16},
                         {.mask_mod = far_apart, .cu_seqlens_q = q_starts.view(), .cu_seqlens_k = k_starts.view()}));
}

TEST_P(MoreVariants, OneBatchOfKeysAndValuesServesAll) {
  const Shape shape{.batch = 3, .heads = 2, .seq_q = 17, .seq_k = 133, .dim = 16};
  Problem problem(shape, {.causal = true});
  for (Buffer* buffer : {&problem.k, &problem.v}) {
    *buffer = Buffer(shape.dtype, {3, 2, 133, 16}, TensorLayout::bshd, Arrangement::one_batch);
    buffer->fill_normal(buffer == &problem.k ? 1 : 2);
  }
  EXPECT_TRUE(runs_right(problem));
}

TEST_P(MoreVariants, AWorkspaceOfTheStatedSizeServesAtAnyAddressAndThreadsNeedNone) {
  const Array mask(DType::boolean, {40, 300}, [](std::int64_t index) { return index % 300 > 140; });
  Problem problem({.seq_q = 40, .seq_k = 300}, {.mask = mask.view(), .device = device()});
  const std::int64_t bytes =
      workspace_bytes(problem.q.view(), problem.k.view(), problem.v.view(), problem.out.view(), problem.options);
  ASSERT_GT(bytes, 0);
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, thread] {
      const Array own(DType::boolean, {40, 300}, [&](std::int64_t index) { return index % 300 / 128 == thread; });
      EXPECT_TRUE(runs_right({.seq_q = 40, .seq_k = 300}, {.mask = own.view()}));
    });
  }
  for (std::thread& thread : threads) thread.join();

  runtime::Device& place = runtime::device_named(device());
  std::vector<char> memory(bytes + 2, 'x');
  const api::StagedTensor workspace(place, Tensor::dense(memory.data(), DType::u8, {bytes + 2}), nullptr);
  workspace.copy_in();
  problem.options.workspace =
      Tensor::dense(static_cast<char*>(workspace.tensor().data) + 1, DType::u8, {bytes}, workspace.tensor().location);
  EXPECT_TRUE(runs_right(problem));
  workspace.copy_out();
  EXPECT_TRUE(memory.front() == 'x' && memory.back() == 'x');
  EXPECT_LT(std::count(memory.begin(), memory.end(), 'x'), bytes + 2);
  problem.options.workspace->shape[0] = bytes - 1;
  EXPECT_THROW(problem.run(device()), ArgumentError);
}

TEST_P(MoreVariants, EveryKindOfHeadDim) {
  for (const auto& [dim, dim_v] : {std::pair{8, 8}, {104, 40}, {264, 264}, {331, 5}, {7, 509}, {576, 512}}) {
    EXPECT_TRUE(runs_right({.seq_q = 35, .seq_k = 90, .dim = dim, .dim_v = dim_v}, {.causal = true}))
        << dim << ", " << dim_v;
  }
  for (const auto& [dim, dim_v] : {std::pair{64, 64}, {576, 512}}) {
    EXPECT_TRUE(
        runs_right({.dtype = DType::f32, .seq_q = 9, .seq_k = 40, .dim = dim, .dim_v = dim_v}, {.causal = true}))
        << "f32, " << dim;
  }
}

class PairwiseKernels : public Variants {};
INSTANTIATE_TEST_SUITE_P(, PairwiseKernels, testing::ValuesIn(with_vulkan(OnEveryDevice::names())),
                         OnEveryDevice::label);

// Each feature has its own set of the rounds, and any two sets meet, so every pair of features runs together.
TEST_P(PairwiseKernels, EveryPairOfFeatures) {
  const Array bias(DType::bf16, {2, 1, 90, 200}, wave);
  const Array mask(DType::boolean, {4, 90, 200}, [](std::int64_t index) { return wave(index) > -0.8; });
  const Array slopes(DType::f32, {2, 4}, [](std::int64_t index) { return 0.01 * static_cast<double>(index + 1); });
  const Array logits(DType::bf16, {-1, 0, 1, 3});
  const Array offsets(DType::i32, {60, 3});
  const Array q_starts(DType::i32, {0, 70, 88});
  const Array k_starts(DType::i32, {0, 150, 200});
  const Array table(DType::f32, {7}, wave);
  using Options = AttentionOptions;
  const std::vector<std::function<void(Options&)>> features{
      [](Options& with) { with.causal = true; },
      [](Options& with) {
        with.window = {50, 20};
      },
      [](Options& with) { with.window.left = 30, with.sink_tokens = 5; },
      [](Options& with) { with.softcap = 2; },
      [](Options& with) { with.dropout = 0.3; },
      [&](Options& with) { with.bias = bias.view(); },
      [&](Options& with) { with.mask = mask.view(); },
      [&](Options& with) { with.alibi_slopes = slopes.view(); },
      [&](Options& with) { with.sink_logits = logits.view(); },
      [&](Options& with) { with.q_offset = offsets.view(); },
      [&](Options& with) { with.cu_seqlens_q = q_starts.view(), with.cu_seqlens_k = k_starts.view(); },
      [&](Options& with) {
        with.score_mod = [&](Traced score, Traced batch, Traced head, Traced query, Traced key) {
          return score * 0.5 + lookup(table.view(), {(batch + head + query - key) % 7});
        };
      },
      [](Options& with) {
        with.mask_mod = [](Traced batch, Traced, Traced query, Traced key) { return (batch + query + key) % 5 != 0; };
      }};
  // The lines of the projective plane of order 3: any two of 13 points share just one.
  for (std::size_t round = 0; round < features.size(); ++round) {
    if (is_cpu() && !is_full_run() && round != 6) continue;
    Options options;
    for (const std::size_t step : {0, 1, 3, 9}) features.at((round + step) % 13)(options);
    // Lavapipe has matrices of f16 alone. These rounds are the four lines through one point, so they hold every
    // feature.
    const bool in_f16 = device() == "vulkan" && (round == 0 || round == 4 || round == 10 || round == 12);
    EXPECT_TRUE(runs_right({.dtype = in_f16 ? DType::f16 : DType::bf16,
                            .batch = options.cu_seqlens_q ? 1 : 2,
                            .heads = 4,
                            .kv_heads = 2,
                            .seq_q = 90,
                            .seq_k = 200,
                            .dim = 32},
                           options))
        << "round " << round;
  }
  if (is_cpu() && !is_full_run()) return;
  Options all;
  for (const auto& add : features) add(all);
  EXPECT_TRUE(runs_right({.heads = 4, .kv_heads = 2, .seq_q = 90, .seq_k = 200, .dim = 32}, all));
}

TEST(Ragged, ABatchOfNoSequencesReadsNoElementOfItsArrays) {
  std::vector<float> data(3 * 32, 1);
  std::vector<float> out(data.size(), 1);
  const std::int32_t start = 0;
  const Tensor tokens = Tensor::dense(data.data(), DType::f32, {3, 1, 32});
  AttentionOptions options{.causal = true, .device = "sim:sm_80"};
  options.cu_seqlens_q = options.cu_seqlens_k = Tensor::dense(&start, DType::i32, {1});
  options.q_offset = Tensor::dense(&start, DType::i32, {0});
  attention(tokens, tokens, tokens, Tensor::dense(out.data(), DType::f32, {3, 1, 32}), options);
  EXPECT_THAT(out, Each(0));
}

TEST(FastPaths, AreKeptByViewsThatAllowThem) {
  const Tensor dense = Tensor::dense(nullptr, DType::f16, {2, 4, 32, 64});
  const auto problem_of = [&](const Tensor& k, const Tensor& v, AttentionOptions options) {
    options.layout = TensorLayout::bhsd;
    return api::task_of(dense, k, v, dense, options).problem;
  };
  Tensor one_head = dense;
  one_head.strides[1] = 0;
  EXPECT_TRUE(problem_of(one_head, one_head, {}).aligned);
  Tensor one_batch = dense;
  one_batch.strides[0] = 0;
  EXPECT_TRUE(problem_of(one_batch, one_batch, {}).aligned);

  Tensor columns = dense;
  columns.strides[2] = 1;
  columns.strides[3] = 32;
  EXPECT_TRUE(problem_of(dense, columns, {}).aligned && problem_of(dense, columns, {}).v_column_major);
  const kernels::AttentionProblem windowed = problem_of(dense, columns, {.window = {.left = 3}});
  EXPECT_FALSE(windowed.aligned || windowed.v_column_major);

  Tensor bias = Tensor::dense(nullptr, DType::f16, {2, 4, 32, 32});
  bias.strides = {0, 0, 0, 1};
  EXPECT_EQ(problem_of(dense, dense, {.bias = bias}).bias, (kernels::ScoreTensor{DType::f16, false, true}));
  EXPECT_EQ(problem_of(dense, dense, {.sink_tokens = 4, .seed = 3}), problem_of(dense, dense, {}));
}

}  // namespace
}  // namespace warpkiln::test
