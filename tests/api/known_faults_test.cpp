// Inputs of the kinds that have broken other libraries, with results worked out by hand.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <locale>

#include "api/placement.h"
#include "api/problem.h"
#include "emit/emit.h"
#include "kernels/attention/attention.h"
#include "numeric/dtype.h"
#include "passes/pipeline.h"
#include "support/vulkan.h"

namespace warpkiln::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;

class KnownFaults : public OnEveryDevice {
 protected:
  /// With q = 0 all scores are equal, and the output is the mean of the visible values.
  static Problem mean_of(const std::function<double(std::int64_t)>& value_of_key, const Shape& shape,
                         const AttentionOptions& options = {}) {
    Problem problem(shape, options);
    problem.q.fill(0.0);
    problem.v.fill([&](Index index) { return value_of_key(index[2]); });
    problem.run(device());
    return problem;
  }

  static double position(std::int64_t key) { return static_cast<double>(key); }
};

INSTANTIATE_TEST_SUITE_P(, KnownFaults, testing::ValuesIn(with_vulkan(OnEveryDevice::names())), OnEveryDevice::label);

TEST_P(KnownFaults, QueriesBeforeTheFirstKeySeeNothing) {
  Problem problem({.dtype = usual_type(), .seq_q = 5, .seq_k = 2}, {.causal = true});
  problem.run(device());
  EXPECT_TRUE(problem.is_right());
  for (int query = 0; query < 3; ++query) {
    EXPECT_EQ(problem.out.at({0, 0, query, 63}), 0);
    EXPECT_EQ(problem.lse.at({0, 0, query, 0}), -infinity);
  }
}

TEST_P(KnownFaults, NoKeysGiveZeros) {
  Problem problem({.dtype = usual_type(), .heads = 2, .seq_q = 5, .seq_k = 0}, {.causal = true});
  problem.run(device());
  EXPECT_THAT(problem.out.values(), Each(0.0));
  EXPECT_THAT(problem.lse.values(), Each(-infinity));
}

TEST_P(KnownFaults, EmptyOutputsAreNoError) {
  const std::int64_t compiles = stats().compiles;
  for (const Shape& shape : {Shape{.batch = 0}, Shape{.heads = 0}, Shape{.seq_q = 0}, Shape{.seq_q = 0, .seq_k = 0}}) {
    Problem(shape).run(device());
  }
  EXPECT_EQ(stats().compiles, compiles);
}

TEST_P(KnownFaults, ScoresFarBelowTheRangeOfF16AreStillSeen) {
  Problem problem({.dtype = DType::f16, .seq_k = 4, .dim = 128}, {.scale = 1});
  problem.q.fill(64.0);
  problem.k.fill(-64.0);
  problem.v.fill(1.0);
  problem.run(device());
  EXPECT_THAT(problem.out.values(), Each(1.0));
  EXPECT_NEAR(problem.lse.at({}), -524286.6, 0.1);
}

TEST_P(KnownFaults, TheLastQueryStandsAtTheLastKey) {
  const auto means = [](std::int64_t seq_q, Align align) {
    const Problem problem =
        mean_of(position, {.dtype = usual_type(), .seq_q = seq_q, .seq_k = 5}, {.causal = true, .align = align});
    return std::vector{problem.out.at({0, 0, 0, 0}), problem.out.at({0, 0, seq_q - 1, 0})};
  };
  EXPECT_THAT(means(2, Align::bottom_right), ElementsAre(1.5, DoubleNear(2, 1e-6)));
  EXPECT_THAT(means(1, Align::bottom_right), Each(DoubleNear(2, 1e-6)));
  EXPECT_THAT(means(2, Align::top_left), ElementsAre(0, 0.5));
}

TEST_P(KnownFaults, TheKeyOfAHiddenPositionNeverReachesTheResult) {
  Problem problem({.dtype = usual_type(), .seq_k = 2}, {.causal = true, .align = Align::top_left});
  problem.k.fill([](Index index) { return index[2] == 1 ? std::nan("") : 0; });
  problem.run(device());
  for (int d = 0; d < 64; ++d) EXPECT_EQ(problem.out.at({0, 0, 0, d}), problem.v.at({0, 0, 0, d}));
}

TEST_P(KnownFaults, TailsCountEachKeyOnceAndWriteNothingMore) {
  const std::vector<std::int64_t> lengths{1, 33, 65, 127, 129, 1025};
  for (const std::int64_t seq_q : lengths) {
    for (const std::int64_t seq_k : lengths) {
      if (!has_time() && std::min(seq_q, seq_k) != 1 && seq_q + seq_k != 127 + 129) continue;
      const Problem problem =
          mean_of([](std::int64_t) { return 1; }, {.dtype = usual_type(), .seq_q = seq_q, .seq_k = seq_k});
      EXPECT_THAT(problem.out.values(), Each(DoubleNear(1, 1e-6))) << seq_q << " x " << seq_k;
      EXPECT_THAT(problem.lse.values(), Each(DoubleNear(std::log(seq_k), 1e-5))) << seq_q << " x " << seq_k;
    }
  }
}

TEST_P(KnownFaults, GroupsOfHeadsThatAreNoPowerOfTwo) {
  for (Shape shape : {Shape{.heads = 9, .kv_heads = 3, .seq_q = 5}, Shape{.heads = 12, .kv_heads = 2, .seq_q = 1}}) {
    shape.dtype = usual_type();
    shape.seq_k = 7;
    Problem problem(shape, {.causal = true});
    problem.run(device());
    EXPECT_TRUE(problem.is_right());
  }
}

TEST_P(KnownFaults, TokensTwoToTheThirtyElementsApart) {
  const std::int64_t stride = far_stride(device());
  runtime::Device& place = runtime::device_named(device());
  Problem problem({.seq_q = 3, .seq_k = 3});
  const std::int64_t row_bytes = 64 * numeric::bytes(DType::bf16);
  const std::int64_t stride_bytes = stride * numeric::bytes(DType::bf16);
  // Q, K, V and the output lie side by side in each of three far rows. Only those pages are touched.
  const runtime::Memory memory = place.allocate(2 * stride_bytes + 4 * row_bytes);
  const std::array<Tensor, 4> dense{problem.q.view(), problem.k.view(), problem.v.view(), problem.out.view()};
  std::array<Tensor, 4> far = dense;
  const auto row = [](const Tensor& tensor, std::int64_t offset) { return static_cast<char*>(tensor.data) + offset; };
  for (int which = 0; which < 4; ++which) {
    far[which].data = static_cast<char*>(memory.get()) + which * row_bytes;
    far[which].strides[1] = stride;
    far[which].location = api::location_of(place);
    for (int token = 0; token < 3; ++token) {
      place.copy_to_device(row(far[which], token * stride_bytes), row(dense[which], token * row_bytes), row_bytes,
                           nullptr);
    }
  }
  attention(far[0], far[1], far[2], far[3], {.device = device()});
  for (int token = 0; token < 3; ++token) {
    place.copy_to_host(row(dense[3], token * row_bytes), row(far[3], token * stride_bytes), row_bytes, nullptr);
  }
  const std::vector<double> from_far = problem.out.values();
  problem.run(device());
  EXPECT_TRUE(problem.is_right());
  EXPECT_EQ(from_far, problem.out.values());
}

TEST_P(KnownFaults, MoreSequencesOrHeadsThanAGridsAxisHolds) {
  if (is_simulated()) GTEST_SKIP() << "too slow in the simulator";
  for (const Shape& shape : {Shape{.batch = 65536, .dim = 16}, Shape{.heads = 65536, .dim = 16}}) {
    Problem problem(shape);
    problem.run(device());
    EXPECT_TRUE(problem.out.values() == problem.v.values());
  }
}

TEST_P(KnownFaults, SumsPastTheRangeOfF16) {
  if (!has_time()) GTEST_SKIP() << "slow in the simulator";
  const Problem problem = mean_of([](std::int64_t) { return 1000; }, {.dtype = DType::f16, .seq_k = 70000});
  EXPECT_THAT(problem.out.values(), Each(1000.0));
  EXPECT_NEAR(problem.lse.at({}), 11.1563, 1e-4);
}

TEST_P(KnownFaults, F32IsNeverRoundedToFewerBits) {
  const Shape shape{.dtype = DType::f32, .seq_q = 64, .seq_k = 64};
  const auto value = [](std::int64_t) { return 1 + 0x1p-12; };
  EXPECT_THAT(mean_of(value, shape, {.causal = true}).out.values(), Each(DoubleNear(1 + 0x1p-12, 1e-6)));
}

TEST_P(KnownFaults, TheOutputIsRoundedOnceToEven) {
  const auto mean_from = [](double first) {
    return mean_of([&](std::int64_t key) { return first + position(key) * 0x1p-7; }, {.seq_k = 2}).out.values();
  };
  EXPECT_THAT(mean_from(1), Each(1.0));
  EXPECT_THAT(mean_from(1 + 0x1p-7), Each(1 + 0x1p-6));
}

TEST_P(KnownFaults, OneShapeInAnotherTypeOrLayoutIsNotTakenForTheLast) {
  for (const auto& [dtype, layout] : {std::pair{DType::f16, TensorLayout::bshd},
                                      {DType::bf16, TensorLayout::bshd},
                                      {DType::bf16, TensorLayout::bhsd}}) {
    Problem problem({.dtype = dtype, .heads = 3, .seq_q = 3, .seq_k = 3}, {.layout = layout});
    problem.run(device());
    EXPECT_TRUE(problem.is_right());
  }
}

TEST(GeneratedSource, IgnoresTheLocale) {
  struct Continental : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  for (const char* name : {"cpu", "sm_90a"}) {
    const auto source = [&] {
      const target::Target& target = target::named(name);
      const kernels::AttentionProblem problem{.dim = 64, .dim_v = 64};
      ir::Kernel kernel = attention_kernel(problem, choose_schedule(problem, target, 1, 1).schedule);
      passes::lower(kernel, target);
      return emit::source(kernel, target);
    };
    const std::locale usual = std::locale::global(std::locale(std::locale(), new Continental));
    const std::string abroad = source();
    std::locale::global(usual);
    EXPECT_TRUE(abroad == source()) << name;
  }
}

}  // namespace
}  // namespace warpkiln::test
