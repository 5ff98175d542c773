#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <utility>

#include "api/problem.h"
#include "numeric/element.h"

namespace warpkiln::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class Fp8AttentionKernels : public OnEveryDevice {
 protected:
  /// One kernel serves all the tests of this shape.
  static Shape plain(std::int64_t seq_q, std::int64_t seq_k) {
    return {.dtype = DType::e4m3, .seq_q = seq_q, .seq_k = seq_k, .dim = 32, .out_dtype = DType::f32};
  }

  /// The CPU's kernels are slow to compile, and fp8 changes only their loads.
  static bool is_spared() { return is_cpu() && !is_full_run(); }

  static void expect_right(Problem problem) {
    problem.run(device());
    EXPECT_TRUE(problem.is_right());
  }

  /// Of one query, whose score for each key is `score(key)` and whose values are all `value(key)`.
  static double output_of(std::int64_t keys, const std::function<double(std::int64_t)>& score,
                          const std::function<double(std::int64_t)>& value) {
    Problem problem(plain(1, keys), {.scale = 1});
    problem.q.fill([](Index at) { return at[3] == 0 ? 1 : 0; });
    problem.k.fill([&](Index at) { return score(at[2]); });
    problem.v.fill([&](Index at) { return value(at[2]); });
    problem.run(device());
    return problem.out.at({0, 0, 0, 0});
  }
};

TEST_P(Fp8AttentionKernels, HoldsTheBoundInBothFormatsWithScalesOfEveryShape) {
  const Array by_head(DType::f32, {0.5, 1, 1.5, 0.75});
  const Array by_batch(DType::f32, {2, 2}, [](std::int64_t index) { return 0.5 + 0.25 * static_cast<double>(index); });
  expect_right(Problem(plain(70, 300), {.q_scale = 0.5, .k_scale = 3.0, .v_scale = -0.25}));
  expect_right(
      Problem({.dtype = DType::e5m2,
               .batch = 2,
               .heads = 4,
               .kv_heads = 2,
               .seq_q = 20,
               .seq_k = 150,
               .dim = 48,
               .dim_v = 80,
               .out_dtype = DType::bf16},
              {.causal = true, .q_scale = by_head.view(), .k_scale = by_batch.view(), .v_scale = by_batch.view()}));
}

TEST_P(Fp8AttentionKernels, TakesColumnMajorValues) {
  if (is_spared()) GTEST_SKIP() << "only with WARPKILN_TEST_FULL=1";
  Problem problem(plain(70, 160));
  const Buffer columns(DType::e4m3, {1, 1, 160, 32}, TensorLayout::bshd, Arrangement::transposed);
  problem.v = columns;
  problem.v.fill_normal(4);
  expect_right(problem);
}

TEST_P(Fp8AttentionKernels, DecodesEveryCodeOfTheValues) {
  Shape shape = plain(1, 1);
  shape.batch = 8;
  Problem problem(shape);
  problem.v.fill([](Index at) { return numeric::decode(32 * at[0] + at[3], DType::e4m3); });
  problem.run(device());
  for (int code = 0; code < 256; ++code) {
    const double wanted = numeric::decode(code, DType::e4m3);
    EXPECT_THAT(problem.out.at({code / 32, 0, 0, code % 32}),
                testing::NanSensitiveDoubleNear(wanted, std::isnan(wanted) ? 0 : 1e-5 * std::abs(wanted)))
        << code;
  }
}

TEST_P(Fp8AttentionKernels, ALateMaximumDoesNotSaturateTheWeights) {
  for (const double high : {2.75, 6.0, 30.0, 200.0}) {
    for (const std::int64_t half : {0, 1}) {
      const auto is_high = [&](std::int64_t key) { return key / 128 == half; };
      const double out = output_of(
          256, [&](std::int64_t key) { return is_high(key) ? high : 0; }, is_high);
      EXPECT_NEAR(out, 1 / (1 + std::exp(-high)), 0.005) << high << " in half " << half;
    }
  }
}

TEST_P(Fp8AttentionKernels, SmallWeightsVanishNeitherInTheCastNorInTheSum) {
  const std::int64_t others = has_time() && !is_spared() ? 65536 : 4096;
  for (const std::int64_t peak : {std::int64_t{0}, others}) {
    const double out = output_of(
        others + 1, [&](std::int64_t key) { return key == peak ? 8 : 0; },
        [&](std::int64_t key) { return key == peak ? 0 : 1; });
    EXPECT_NEAR(out, 1 / (1 + std::exp(8) / static_cast<double>(others)), 0.005) << peak;
  }
}

TEST_P(Fp8AttentionKernels, ValuesOfOneSignLoseLittleInALongSum) {
  Problem problem(plain(8, 4096));
  problem.v.fill([](Index at) { return 0.5 + 0.125 * static_cast<double>((at[2] + at[3]) % 7); });
  expect_right(problem);
}

// On Hopper, tiles of many queries keep their settled sums on the shelf, which each tile takes over from the last.
TEST_P(Fp8AttentionKernels, ValuesOfOneSignLoseLittleInLongTiles) {
  if (device() != "cuda" && device() != "sim:sm_90a") GTEST_SKIP() << "only Hopper has short sums";
  for (const auto& [dim, seq_q] : {std::pair{32, 1100}, {128, 2048}}) {
    if (dim == 128 && !has_time()) continue;
    Problem problem({.dtype = DType::e4m3, .seq_q = seq_q, .seq_k = 2200, .dim = dim}, {.splits = 1});
    problem.v.fill([](Index at) { return 0.5 + 0.125 * static_cast<double>((at[2] + at[3]) % 7); });
    expect_right(problem);
  }
}

TEST_P(Fp8AttentionKernels, HasEveryFeature) {
  if (is_spared()) GTEST_SKIP() << "only with WARPKILN_TEST_FULL=1";
  const Array bias(DType::bf16, {40, 150}, [](std::int64_t index) { return std::sin(index); });
  const Array mask(DType::boolean, {40, 150}, [](std::int64_t index) { return index % 7 != 0; });
  const Array one(DType::f32, {0.25});
  expect_right(Problem({.dtype = DType::e4m3, .seq_q = 40, .seq_k = 150, .dim = 20, .out_dtype = DType::f16},
                       {.window = {100, 5},
                        .sink_tokens = 3,
                        .sink_logits = one.view(),
                        .softcap = 4,
                        .bias = bias.view(),
                        .mask = mask.view(),
                        .alibi_slopes = one.view(),
                        .dropout = 0.25,
                        .q_scale = one.view(),
                        .v_scale = 2.0}));
  if (!has_time()) return;
  const Array starts(DType::i32, {0, 3, 3, 140});
  const Array scales(DType::f16, {3, 1}, [](std::int64_t index) { return 1 + 0.25 * static_cast<double>(index); });
  expect_right(Problem(
      {.dtype = DType::e4m3, .seq_q = 150, .seq_k = 150, .out_dtype = DType::bf16},
      {.causal = true, .cu_seqlens_q = starts.view(), .cu_seqlens_k = starts.view(), .k_scale = scales.view()}));
}

TEST_P(Fp8AttentionKernels, HoldsTheBoundAtEveryHeadDimAnd128kKeys) {
  if (!is_full_run()) GTEST_SKIP() << "only with WARPKILN_TEST_FULL=1";
  for (const auto& [dim, dim_v] :
       {std::pair{1, 1}, {16, 16}, {64, 64}, {72, 72}, {96, 96}, {128, 128}, {192, 128}, {256, 256}, {576, 512}}) {
    SCOPED_TRACE(dim);
    expect_right(Problem(
        {.dtype = DType::e4m3, .seq_q = 150, .seq_k = 300, .dim = dim, .dim_v = dim_v, .out_dtype = DType::bf16},
        {.causal = true}));
  }
  expect_right(Problem(plain(16, 131072)));
}

INSTANTIATE_TEST_SUITE_P(, Fp8AttentionKernels, testing::ValuesIn(OnEveryDevice::names()), OnEveryDevice::label);

TEST(Fp8Attention, RefusesBadScales) {
  const auto call = [](DType dtype, const AttentionOptions& options) {
    return [=] { Problem({.dtype = dtype, .heads = 4, .kv_heads = 2, .out_dtype = DType::f32}, options).run("cpu"); };
  };
  const Array three(DType::f32, {1, 1, 1});
  const Array integers(DType::i32, {1});
  EXPECT_THAT(call(DType::bf16, {.k_scale = 2.0}),
              ThrowsMessage<TypeError>(HasSubstr("k_scale is for e4m3 and e5m2 inputs, but k is bf16")));
  EXPECT_THAT(call(DType::e4m3, {.v_scale = three.view()}),
              ThrowsMessage<ArgumentError>(HasSubstr("the 4 heads of q or the 2 of k, but has [3]")));
  EXPECT_THAT(call(DType::e4m3, {.q_scale = integers.view()}),
              ThrowsMessage<TypeError>(HasSubstr("q_scale must be f32, f16 or bf16")));
  EXPECT_THAT(call(DType::e4m3, {.q_scale = not_a_number}),
              ThrowsMessage<ArgumentError>(HasSubstr("q_scale must be finite")));
  EXPECT_THAT(call(DType::e4m3, {.q_scale = 1e30, .k_scale = 1e30}),
              ThrowsMessage<ArgumentError>(HasSubstr("within f32's range, but is 1")));
}

}  // namespace
}  // namespace warpkiln::test
