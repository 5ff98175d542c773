// Attention against the fp64 reference.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <limits>
#include <random>

#include "api/problem.h"
#include "kernels/attention/schedule.h"
#include "numeric/dtype.h"
#include "reference/accuracy.h"
#include "runtime/compile.h"

namespace warpkiln::test {
namespace {

using testing::Each;
using testing::IsNan;
using testing::Not;

class Attention : public OnEveryDevice {
 protected:
  static testing::AssertionResult runs_right(Problem& problem) {
    problem.run(device());
    return problem.is_right();
  }

  static testing::AssertionResult runs_right(const Shape& shape, const AttentionOptions& options = {}) {
    Problem problem(shape, options);
    return runs_right(problem);
  }

  /// Each variant costs the CPU a run of the C++ compiler, so outside a full run it takes only a sample.
  static bool has_turn(int variant) { return !is_cpu() || is_full_run() || variant % 9 == 2; }
};

INSTANTIATE_TEST_SUITE_P(, Attention, testing::ValuesIn(OnEveryDevice::names()), OnEveryDevice::label);

TEST_P(Attention, EveryTypeAndUsualDim) {
  int variant = 0;
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const int dim : {64, 128, 256}) {
      for (const bool causal : {false, true}) {
        if (!has_turn(variant++)) continue;
        EXPECT_TRUE(runs_right({.dtype = dtype, .seq_q = 150, .seq_k = 290, .dim = dim}, {.causal = causal}))
            << numeric::name(dtype) << ", dim " << dim << ", causal " << causal;
      }
    }
  }
}

TEST_P(Attention, OddDims) {
  int variant = 0;
  for (const auto& [dim, dim_v] :
       {std::pair{1, 1}, {20, 20}, {33, 70}, {72, 72}, {96, 96}, {132, 132}, {192, 128}, {32, 200}}) {
    if (!has_turn(variant++)) continue;
    EXPECT_TRUE(runs_right({.heads = 2, .seq_q = 35, .seq_k = 140, .dim = dim, .dim_v = dim_v}))
        << "dim " << dim << ", dim_v " << dim_v;
  }
}

// With an even number of KV heads, whole heads start there. With an odd number, every other row does.
TEST_P(Attention, RowsThatStartInTheMiddleOfASector) {
  if (device() != "cuda" && device() != "sim:sm_90a" && !is_full_run()) GTEST_SKIP() << "only Hopper tells them apart";
  for (const int dim : {72, 152, 216}) {
    for (const int kv_heads : {2, 3}) {
      Problem problem({.heads = 6, .kv_heads = kv_heads, .seq_q = 70, .seq_k = 140, .dim = dim},
                      {.causal = true, .splits = 1});
      const Buffer keys = problem.k;
      problem.k.fill([&](Index at) { return at[1] == 0 && at[3] == dim - 1 ? not_a_number : keys.at(at); });
      EXPECT_TRUE(runs_right(problem)) << "dim " << dim << ", " << kv_heads << " KV heads";
    }
  }
}

TEST_P(Attention, OutputsOfAnotherType) {
  int variant = 0;
  for (const auto& [dtype, out_dtype] :
       {std::pair{DType::f16, DType::bf16}, {DType::bf16, DType::f32}, {usual_type(), DType::f16}}) {
    if (!has_turn(variant++)) continue;
    EXPECT_TRUE(runs_right({.dtype = dtype, .seq_q = 70, .seq_k = 70, .out_dtype = out_dtype}))
        << numeric::name(dtype) << " to " << numeric::name(out_dtype);
  }
}

TEST_P(Attention, RandomShapesLayoutsAndAlignments) {
  std::mt19937 random(7);
  const auto up_to = [&](int most) { return 1 + static_cast<std::int64_t>(random() % most); };
  const int rounds = is_full_run() || device() == "cuda" ? 100 : has_time() ? 24 : 8;
  for (int round = 0; round < rounds; ++round) {
    constexpr int longest = 400;
    Shape shape{.dtype = usual_type(),
                .batch = up_to(2),
                .kv_heads = up_to(2),
                .seq_q = up_to(longest),
                .seq_k = up_to(longest)};
    shape.heads = shape.kv_heads * up_to(3);
    const AttentionOptions options{.layout = round % 2 == 0 ? TensorLayout::bshd : TensorLayout::bhsd,
                                   .causal = round % 4 != 3,
                                   .align = round % 3 == 1 ? Align::top_left : Align::bottom_right};
    EXPECT_TRUE(runs_right(shape, options))
        << fmt::format("round {}: batch {}, heads {}/{}, {} x {}", round, shape.batch, shape.heads, shape.kv_heads,
                       shape.seq_q, shape.seq_k);
  }
}

TEST_P(Attention, LongSequencesAndMoreTilesThanCores) {
  if (!has_time()) GTEST_SKIP() << "slow in the simulator";
  const bool gpu = device() == "cuda";
  for (const bool causal : {false, true}) {
    for (const int dim : gpu ? std::vector{64, 128, 256} : std::vector{64}) {
      Problem problem({.dtype = usual_type(),
                       .batch = gpu ? 3 : 1,
                       .heads = gpu ? 10 : 2,
                       .kv_heads = 2,
                       .seq_q = 2100,
                       .seq_k = 2100,
                       .dim = dim},
                      {.causal = causal});
      problem.run(device());
      EXPECT_THAT(problem.lse.values(), Each(Not(IsNan())));
      problem.options.lse = problem.lse_view();
      const reference::Expected expected(problem.q.view(), problem.k.view(), problem.v.view(), problem.options,
                                         reference::sample_queries(problem.q.view(), {}, 300));
      const reference::Accuracy accuracy = expected.compare(problem.out.view(), problem.options);
      EXPECT_TRUE(accuracy.within_bounds) << "dim " << dim << ", causal " << causal << ": " << describe(accuracy);
    }
  }
}

TEST_P(Attention, AnyOffsetOfTheQueries) {
  using Limits = std::numeric_limits<std::int64_t>;
  for (const std::int64_t offset : {Limits::min(), -40L, -39L, -1L, 0L, 77L, 139L, 1L << 32, Limits::max()}) {
    EXPECT_TRUE(runs_right({.dtype = usual_type(), .seq_q = 40, .seq_k = 140}, {.causal = true, .q_offset = offset}))
        << offset;
  }
}

TEST_P(Attention, AnyStrides) {
  for (const Arrangement arrangement : {Arrangement::padded, Arrangement::shifted, Arrangement::transposed,
                                        Arrangement::reversed, Arrangement::one_head}) {
    EXPECT_TRUE(runs_right(
        {.dtype = usual_type(), .batch = 2, .heads = 2, .seq_q = 17, .seq_k = 133, .arrangement = arrangement},
        {.causal = true}))
        << "arrangement " << static_cast<int>(arrangement);
  }
}

TEST_P(Attention, HostTensorsGoToTheDeviceAndBack) {
  for (const Arrangement arrangement : {Arrangement::dense, Arrangement::padded}) {
    Problem problem({.dtype = usual_type(), .heads = 2, .seq_q = 9, .seq_k = 30, .arrangement = arrangement});
    attention(problem.q.view(), problem.k.view(), problem.v.view(), problem.out.view(),
              {.lse = problem.lse_view(), .device = device()});
    EXPECT_TRUE(problem.is_right());
    EXPECT_TRUE(problem.out.poison_is_intact());
  }
}

TEST_P(Attention, HostTensorsMayStartInsideAnElement) {
  Problem problem({.dtype = usual_type(), .seq_q = 9, .seq_k = 30});
  Buffer moved = problem.k;
  moved.bytes.insert(moved.bytes.begin(), 0);
  Tensor k = moved.view();
  k.data = static_cast<char*>(k.data) + 1;
  attention(problem.q.view(), k, problem.v.view(), problem.out.view(), {.lse = problem.lse_view(), .device = device()});
  EXPECT_TRUE(problem.is_right());
}

TEST_P(Attention, AnyFiniteScale) {
  for (const double scale : {0.0, -0.0, -0.125, 1e-30, 0.3, 40.0, -40.0}) {
    EXPECT_TRUE(runs_right({.dtype = usual_type(), .seq_q = 20, .seq_k = 270}, {.scale = scale, .causal = true}))
        << scale;
  }
}

// A long tile tries the fast loop first. The careful one has a way of its own for each of these ranges.
TEST_P(Attention, ScoresOfAnySizeAndSignInALongTile) {
  for (const DType dtype : {usual_type(), DType::f16}) {
    for (const double scale : {0.0, -40.0, 40.0, 150.0, 1200.0, 1e9, -1e30}) {
      EXPECT_TRUE(runs_right({.dtype = dtype, .seq_q = 70, .seq_k = 400}, {.scale = scale, .splits = 1}))
          << numeric::name(dtype) << ", scale " << scale;
    }
  }
}

// Whichever block a kernel takes first, one of the two directions has scores that soon pass all that it saw there.
TEST_P(Attention, ScoresThatClimbFromBlockToBlock) {
  for (const DType dtype : {usual_type(), DType::f16}) {
    for (const double slope : {0.02, -0.02, 0.25, -0.25, 4.0, -4.0}) {
      Problem problem({.dtype = dtype, .seq_q = 8, .seq_k = 520}, {.scale = 1});
      problem.q.fill([](Index index) { return index[3] == 0 ? 1 : 0; });
      problem.k.fill([&](Index index) { return slope * static_cast<double>(index[2]); });
      EXPECT_TRUE(runs_right(problem)) << numeric::name(dtype) << ", slope " << slope;
    }
  }
}

TEST_P(Attention, AFewHugeScoresAmongOrdinaryTiles) {
  Problem problem({.dtype = usual_type(), .heads = 6, .seq_q = 260, .seq_k = 260}, {.causal = true});
  const Buffer ordinary = problem.q;
  problem.q.fill([&](Index index) { return ordinary.at(index) * (index[1] % 2 == 1 && index[2] > 250 ? 300 : 1); });
  EXPECT_TRUE(runs_right(problem));
  // The list of tiles to take again must be left empty.
  problem.q = ordinary;
  EXPECT_TRUE(runs_right(problem));
}

TEST_P(Attention, HugeAndTinyValuesStayFinite) {
  for (const double size : {1e30, 1e-30}) {
    Problem problem({.dtype = usual_type(), .seq_q = 8, .seq_k = 300}, {.scale = 1});
    problem.v.fill_normal(3, size);
    EXPECT_TRUE(runs_right(problem)) << size;
  }
}

TEST_P(Attention, NanShowsInTheRowsThatSeeItAndNoOthers) {
  for (const int key : {3, 135}) {
    Problem problem({.dtype = usual_type(), .seq_q = 140, .seq_k = 140}, {.causal = true});
    const Buffer keys = problem.k;
    problem.k.fill([&](Index index) { return index[2] == key && index[3] == 5 ? not_a_number : keys.at(index); });
    EXPECT_TRUE(runs_right(problem));
    EXPECT_THAT(problem.out.at({0, 0, key - 1, 0}), Not(IsNan()));
    EXPECT_THAT(problem.out.at({0, 0, key, 0}), IsNan());
  }
}

TEST_P(Attention, RepeatsBitForBitWithOrWithoutLseAndFromAnyThread) {
  const Shape shape{.dtype = usual_type(), .heads = 4, .seq_q = 140, .seq_k = 200};
  const auto result = [&](bool with_lse) {
    Problem problem(shape, {.causal = true});
    problem.run(device(), with_lse);
    return problem.out.bytes;
  };
  std::array<std::future<std::vector<unsigned char>>, 2> others;
  for (auto& other : others) other = std::async(std::launch::async, result, false);
  const std::vector<unsigned char> first = result(true);
  for (auto& other : others) EXPECT_TRUE(other.get() == first);
}

TEST_P(Attention, LengthsUpTo500NeedAtMostEightKernels) {
  const auto kernels_loaded = [] { return stats().compiles + runtime::statistics().disk_hits; };
  const std::int64_t before = kernels_loaded();
  for (int length = 1; length <= 500; length += is_simulated() ? 166 : 1) {
    Problem problem({.dtype = usual_type(), .seq_q = length, .seq_k = length}, {.causal = true});
    problem.run(device());
    if (length % 83 != 1) continue;
    ASSERT_TRUE(problem.is_right()) << length;
  }
  EXPECT_LE(kernels_loaded() - before, 8);
}

TEST(Schedules, LengthsUpTo500ChooseAmongAtMostEight) {
  for (const std::string& name : target::names()) {
    for (const int dim : {64, 128, 256}) {
      std::vector<kernels::AttentionSchedule> seen;
      for (int length = 1; length <= 500; ++length) {
        for (const int seq_q : {1, length}) {
          const auto choice = choose_schedule(kernels::AttentionProblem{.dim = dim, .dim_v = dim, .causal = true},
                                              target::named(name), seq_q, length);
          if (std::find(seen.begin(), seen.end(), choice.schedule) == seen.end()) seen.push_back(choice.schedule);
        }
      }
      EXPECT_LE(seen.size(), 8) << name << ", dim " << dim;
    }
  }
}

}  // namespace
}  // namespace warpkiln::test
