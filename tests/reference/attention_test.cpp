#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <random>

#include "numeric/element.h"
#include "reference/accuracy.h"

namespace warpkiln::reference {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

constexpr double infinity = std::numeric_limits<double>::infinity();

Tensor column(const std::vector<float>& values) {
  return Tensor::dense(values.data(), DType::f32, {1, std::ssize(values), 1, 1});
}

testing::Matcher<double> near(double value) { return DoubleNear(value, 1e-12); }

TEST(Reference, WorksASmallCaseAsByHand) {
  // With this scale the weights of the keys are 1 and 2^q.
  const std::vector<float> q{5, 1, 2};
  const std::vector<float> k{0, 1};
  const std::vector<float> v{30, 60};
  const auto rows = [&](AttentionOptions options) {
    options.scale = std::log(2);
    return attention(column(q), column(k), column(v), options, all_queries(column(q), options));
  };
  EXPECT_THAT(rows({}).out, ElementsAre(near(1950.0 / 33), near(50), near(54)));
  EXPECT_THAT(rows({.causal = true}).out, ElementsAre(0, 30, near(54)));
  EXPECT_THAT(rows({.causal = true}).lse, ElementsAre(-infinity, 0, near(std::log(5))));
  EXPECT_THAT(rows({.causal = true, .align = Align::top_left}).out, ElementsAre(30, near(50), near(54)));
  EXPECT_THAT(rows({.causal = true, .q_offset = -2}).out, ElementsAre(0, 0, 30));
}

TEST(Reference, NeighbouringHeadsShareTheirValues) {
  const std::vector<float> zeros(4);
  const std::vector<float> v{7, 9};
  const Tensor q = Tensor::dense(zeros.data(), DType::f32, {1, 4, 1, 1});
  const Rows rows = attention(q, Tensor::dense(zeros.data(), DType::f32, {1, 2, 1, 1}),
                              Tensor::dense(v.data(), DType::f32, {1, 2, 1, 1}), {.layout = TensorLayout::bhsd},
                              all_queries(q, {.layout = TensorLayout::bhsd}));
  EXPECT_THAT(rows.out, ElementsAre(7, 7, 9, 9));
}

TEST(Reference, SamplesReachBothEnds) {
  for (const std::int64_t length : {1, 5, 4096}) {
    const std::vector<Query> queries = sample_queries(Tensor::dense(nullptr, DType::f16, {16, length, 32, 64}), {}, 48);
    EXPECT_THAT(queries.size(), testing::AllOf(testing::Ge(40), testing::Le(48)));
    EXPECT_THAT(queries.front(), testing::FieldsAre(0, 0, 0));
    EXPECT_THAT(queries.back(), testing::FieldsAre(15, 31, length - 1));
  }
}

TEST(Accuracy, PassesTheRoundedAnswerAndNothingMuchWorse) {
  constexpr std::int64_t elements = std::int64_t{200} * 32;
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    std::vector<float> memory(4 * elements);
    const auto part = [&](int which) { return Tensor::dense(&memory[which * elements], dtype, {1, 200, 1, 32}); };
    std::mt19937 random(1);
    std::normal_distribution<double> normal;
    for (int index = 0; index < 3 * elements; ++index) {
      numeric::store(part(index % 3).data, index / 3, dtype, normal(random));
    }
    std::vector<float> lse(200);
    const AttentionOptions options{.lse = Tensor::dense(lse.data(), DType::f32, {1, 1, 200})};
    const std::vector<Query> queries = all_queries(part(0), options);
    const Expected expected(part(0), part(1), part(2), options, queries);
    const Rows exact = attention(part(0), part(1), part(2), options, queries);

    const auto passes = [&](const std::function<void(Rows&)>& spoil) {
      Rows rows = exact;
      spoil(rows);
      for (int index = 0; index < elements; ++index) numeric::store(part(3).data, index, dtype, rows.out[index]);
      std::copy(rows.lse.begin(), rows.lse.end(), lse.begin());
      return expected.compare(part(3), options).within_bounds;
    };
    const double slip = dtype == DType::f32 ? 2e-4 : dtype == DType::f16 ? 4e-3 : 3e-2;
    EXPECT_TRUE(passes([](Rows&) {}));
    EXPECT_FALSE(passes([&](Rows& rows) { rows.out[99] += slip; }));
    EXPECT_FALSE(passes([](Rows& rows) { rows.out[99] = std::nan(""); }));
    EXPECT_FALSE(passes([](Rows& rows) { rows.lse[9] += 0.002; }));
    EXPECT_FALSE(passes([](Rows& rows) { rows.lse[9] = std::nan(""); }));
  }
}

}  // namespace
}  // namespace warpkiln::reference
