#include "api/attention/backward.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "api/host_functions.h"
#include "api/problem.h"
#include "numeric/dtype.h"
#include "reference/gradients.h"
#include "support/vulkan.h"

namespace warpkiln::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

double ripple(std::int64_t index) { return std::sin(static_cast<double>(index * index % 1013)); }

Array nans_like(const Tensor& tensor) {
  return {DType::f32, {tensor.shape.begin(), tensor.shape.begin() + tensor.rank}, [](std::int64_t) {
            return not_a_number;
          }};
}

std::vector<double> elements_of(const Array& array) {
  const Tensor view = array.view();
  std::int64_t count = 1;
  for (int axis = 0; axis < view.rank; ++axis) count *= view.shape[axis];
  return {static_cast<const float*>(view.data), static_cast<const float*>(view.data) + count};
}

/// A problem with a unit normal dO, and poison in place of every gradient that it has.
struct Training : Problem {
  explicit Training(const Shape& shape, const AttentionOptions& chosen = {})
      : Problem(shape, chosen),
        d_out(out),
        d_lse(lse),
        d_q(like(shape, shape.heads, shape.seq_q, shape.dim)),
        d_k(like(shape, shape.kv_heads > 0 ? shape.kv_heads : shape.heads, shape.seq_k, shape.dim)),
        d_v(like(shape, shape.kv_heads > 0 ? shape.kv_heads : shape.heads, shape.seq_k,
                 shape.dim_v > 0 ? shape.dim_v : shape.dim)) {
    d_out.fill_normal(4);
    d_lse.fill_normal(5);
    if (options.bias) d_bias = nans_like(*options.bias);
    if (options.sink_logits) d_sink_logits = nans_like(*options.sink_logits);
  }

  [[nodiscard]] Buffer like(const Shape& shape, std::int64_t heads, std::int64_t length, std::int64_t dim) const {
    const bool repeats = shape.arrangement == Arrangement::one_head || shape.arrangement == Arrangement::one_batch;
    return {shape.out_dtype.value_or(shape.dtype),
            {shape.batch, heads, length, dim},
            options.layout,
            repeats ? Arrangement::dense : shape.arrangement};
  }

  [[nodiscard]] api::BackwardCall call(const std::string& device) const {
    api::BackwardCall call{view_of(d_out),
                           view_of(q),
                           view_of(k),
                           view_of(v),
                           view_of(out),
                           lse_view(),
                           {view_of(d_q), view_of(d_k), view_of(d_v)},
                           options};
    call.options.device = device;
    call.one_sweep = one_sweep;
    if (d_bias) call.gradients.bias = d_bias->view();
    if (d_sink_logits) call.gradients.sink_logits = d_sink_logits->view();
    if (through_lse) {
      call.d_lse = view_of(d_lse);
      --call.d_lse->rank;
    }
    return call;
  }

  void train(const std::string& device, std::string_view amendment = {}) {
    run(device);
    api::attention_backward(call(device), amendment);
    for (const Buffer* gradient : {&d_q, &d_k, &d_v}) EXPECT_TRUE(gradient->poison_is_intact());
  }

  [[nodiscard]] reference::BackwardInputs inputs() const {
    return {view_of(d_out), view_of(q), view_of(k), view_of(v), options, call("").d_lse, api::host_functions(options)};
  }

  [[nodiscard]] testing::AssertionResult trains_right(const std::string& device, std::string_view amendment = {}) {
    train(device, amendment);
    const reference::Accuracy accuracy = reference::check_gradients(inputs(), call(device).gradients);
    return testing::AssertionResult(accuracy.within_bounds) << reference::describe(accuracy);
  }

  Buffer d_out, d_lse, d_q, d_k, d_v;
  std::optional<Array> d_bias, d_sink_logits;
  bool through_lse = false;
  std::optional<bool> one_sweep;
};

class BackwardKernels : public OnEveryDevice {
 protected:
  /// Tests that share a type and a dim share their kernels.
  static Shape usual(Shape shape) {
    shape.dtype = usual_type();
    shape.dim = 16;
    return shape;
  }

  static testing::AssertionResult trains_right(const Shape& shape, const AttentionOptions& options = {}) {
    return Training(shape, options).trains_right(device());
  }
};

/// Each of these has kernels of its own. A quick run leaves them to the simulated Hopper.
class MoreBackwardKernels : public BackwardKernels {
 protected:
  void SetUp() override {
    if (device() != "sim:sm_90a" && device() != "cuda" && !is_full_run())
      GTEST_SKIP() << "runs with WARPKILN_TEST_FULL=1";
    BackwardKernels::SetUp();
  }
};

/// dQ, dK and dV from one sweep, at lengths for which it would not be chosen.
class OneSweep : public OnEveryDevice {
 protected:
  void SetUp() override {
    OnEveryDevice::SetUp();
    if (IsSkipped()) return;
    if (runtime::device_named(device()).target().name != "sm_90a") GTEST_SKIP() << "only Hopper has it";
  }

  static Training training(const Shape& shape, const AttentionOptions& options = {}) {
    Training made(shape, options);
    made.one_sweep = true;
    return made;
  }

  static bool sweeps_once(const Training& training) {
    return api::BackwardPlan(runtime::device_named(device()), training.call(device())).sweeps_once();
  }
};

INSTANTIATE_TEST_SUITE_P(, OneSweep, testing::Values("sim:sm_90a", "cuda"), OnEveryDevice::label);
INSTANTIATE_TEST_SUITE_P(, BackwardKernels, testing::ValuesIn(OnEveryDevice::names()), OnEveryDevice::label);
INSTANTIATE_TEST_SUITE_P(, MoreBackwardKernels, testing::ValuesIn(OnEveryDevice::names()), OnEveryDevice::label);

TEST_P(BackwardKernels, CausalGroupsAtAnyLengths) {
  for (const auto& [queries, keys] : {std::pair{150, 290}, {290, 70}, {1, 129}, {129, 2}}) {
    Training training(usual({.heads = 2, .kv_heads = 1, .seq_q = queries, .seq_k = keys}),
                      {.scale = 0.3, .causal = true});
    training.through_lse = true;
    EXPECT_TRUE(training.trains_right(device())) << queries << " x " << keys;
  }
  EXPECT_TRUE(trains_right(usual({.batch = 2, .heads = 6, .kv_heads = 2, .seq_q = 9, .seq_k = 33}),
                           {.layout = TensorLayout::bhsd, .scale = -0.2, .causal = true, .align = Align::top_left}));
}

TEST_P(BackwardKernels, RepeatsBitForBit) {
  Training training(usual({.heads = 3, .kv_heads = 1, .seq_q = 140, .seq_k = 140}), {.causal = true});
  training.train(device());
  const Training first = training;
  training.train(device());
  EXPECT_EQ(training.d_q.bytes, first.d_q.bytes);
  EXPECT_EQ(training.d_k.bytes, first.d_k.bytes);
  EXPECT_EQ(training.d_v.bytes, first.d_v.bytes);
}

TEST_P(BackwardKernels, ABroadcastOutputGradientAndATransposedLse) {
  Training training(usual({.heads = 2, .seq_q = 128, .seq_k = 128}), {.causal = true});
  training.d_out.fill(1.0);
  training.train(device());
  const Training dense = training;

  Buffer turned(DType::f32, {1, 2, 128, 1}, TensorLayout::bhsd, Arrangement::transposed);
  turned.fill([&](Index at) { return training.lse.at(at); });
  api::BackwardCall call = training.call(device());
  call.d_out.strides = {};
  call.lse = turned.view();
  --call.lse.rank;
  for (Buffer* gradient : {&training.d_q, &training.d_k, &training.d_v}) gradient->fill(not_a_number);
  api::attention_backward(call, {});
  EXPECT_EQ(training.d_q.values(), dense.d_q.values());
  EXPECT_EQ(training.d_k.values(), dense.d_k.values());
  EXPECT_EQ(training.d_v.values(), dense.d_v.values());
}

TEST_P(BackwardKernels, ASinkBesideEmptyRows) {
  const Array logits(DType::f32, {0.0});
  Training training(usual({.seq_q = 3, .seq_k = 1}), {.causal = true, .sink_logits = logits.view()});
  training.q.fill(0.0);
  for (Buffer* one_wide : {&training.v, &training.d_out}) one_wide->fill([](Index at) { return at[3] == 0 ? 1 : 0; });
  training.train(device());
  EXPECT_NEAR(training.d_v.at({0, 0, 0, 0}), 0.5, 1e-6);
  EXPECT_THAT(elements_of(*training.d_sink_logits), ElementsAre(DoubleNear(-0.25, 1e-6)));
  for (const int row : {0, 1}) EXPECT_EQ(training.d_q.at({0, 0, row, 0}), 0);
}

TEST_P(BackwardKernels, RaggedSequencesAreEachAsIfAlone) {
  const Array q_starts(DType::i32, {0, 0, 1, 1, 2, 4, 140, 170});
  const Array k_starts(DType::i32, {0, 4, 7, 7, 12, 12, 160, 170});
  Training training(usual({.heads = 3, .kv_heads = 1, .seq_q = 172, .seq_k = 173}),
                    {.causal = true, .cu_seqlens_q = q_starts.view(), .cu_seqlens_k = k_starts.view()});
  training.through_lse = true;
  for (Buffer* input : {&training.q, &training.k, &training.v, &training.d_out, &training.d_lse}) {
    const Buffer sound = *input;
    input->fill([&](Index at) { return at[2] < 170 ? sound.at(at) : not_a_number; });
  }
  EXPECT_TRUE(training.trains_right(device()));
  EXPECT_EQ(training.d_k.at({0, 0, 3, 0}), 0);
  EXPECT_EQ(training.d_q.at({0, 2, 3, 0}), 0);
  for (const Buffer* gradient : {&training.d_q, &training.d_k, &training.d_v})
    EXPECT_EQ(gradient->at({0, 0, 171, 1}), 0);
}

TEST_P(OneSweep, CausalGroupsAtAnyLengths) {
  for (const int dim : {40, 128}) {
    for (const auto& [queries, keys] : {std::pair{270, 301}, {290, 70}, {1, 129}}) {
      Training once = training({.heads = 2, .kv_heads = 1, .seq_q = queries, .seq_k = keys, .dim = dim},
                               {.scale = -0.1, .causal = true});
      once.through_lse = true;
      EXPECT_TRUE(sweeps_once(once));
      EXPECT_TRUE(once.trains_right(device())) << queries << " x " << keys << " x " << dim;
    }
  }
}

TEST_P(OneSweep, BatchesOfUnequalHeadsInOtherTypes) {
  const Shape shape{
      .dtype = DType::f16, .batch = 2, .seq_q = 70, .seq_k = 256, .dim = 104, .dim_v = 32, .out_dtype = DType::f32};
  EXPECT_TRUE(training(shape, {.layout = TensorLayout::bhsd}).trains_right(device()));
}

TEST_P(OneSweep, PaddingHasNoWeightWhenEveryScoreIsLow) {
  Training once = training({.seq_q = 128, .seq_k = 16, .dim = 64}, {.scale = 2.0});
  for (Buffer* input : {&once.q, &once.v, &once.d_out}) input->fill(1.0);
  once.k.fill(-1.0);
  once.train(device());
  EXPECT_THAT(once.d_q.values(), Each(DoubleNear(0, 1e-4)));
}

TEST_P(OneSweep, GivesWayToDeterminismAndToKeysThatMayBeNaN) {
  EXPECT_FALSE(sweeps_once(training({.dim = 64}, {.deterministic = true})));
  EXPECT_FALSE(sweeps_once(training({.seq_q = 2, .seq_k = 200, .dim = 64}, {.window = {.left = 20}})));
}

TEST_P(MoreBackwardKernels, EveryTypeAndWidth) {
  EXPECT_TRUE(trains_right({.dtype = DType::f16, .seq_q = 70, .seq_k = 140, .dim = 128}));
  EXPECT_TRUE(trains_right({.seq_q = 20, .seq_k = 40, .dim = 192, .dim_v = 128, .out_dtype = DType::f32}));
  EXPECT_TRUE(trains_right({.dtype = DType::f32, .seq_q = 9, .seq_k = 40, .dim = 20, .dim_v = 1}));
  // Lavapipe would take minutes to compile the rest.
  if (!has_time() || device() == "vulkan") return;
  for (const int dim : {1, 64, 72, 132, 256}) EXPECT_TRUE(trains_right({.seq_q = 20, .seq_k = 40, .dim = dim})) << dim;
  for (const DType dtype : {DType::bf16, DType::f32})
    EXPECT_TRUE(trains_right({.dtype = dtype, .seq_q = 9, .seq_k = 20, .dim = 576, .dim_v = 512}));
}

// On Hopper they are 48 wide, and so do not line up with a strip.
TEST_P(MoreBackwardKernels, StepsOfTheWidestTunedHeads) {
  EXPECT_TRUE(trains_right({.seq_q = 150, .seq_k = 203, .dim = 256}, {.causal = true}));
}

TEST_P(MoreBackwardKernels, StepsThatDoNotDivideAStrip) {
  for (const int dim : {96, 192})
    EXPECT_TRUE(trains_right({.seq_q = 170, .seq_k = 203, .dim = dim}, {.causal = true})) << dim;
}

TEST_P(MoreBackwardKernels, SlicedHeadsAndSplitColumns) {
  Training training({.seq_q = 40, .seq_k = 70, .dim = 80, .dim_v = 48}, {.causal = true});
  EXPECT_TRUE(training.trains_right(device(), "slice=32 columns=32"));
}

TEST_P(MoreBackwardKernels, AnyStridesAndEmptyTensors) {
  for (const Arrangement arrangement : {Arrangement::padded, Arrangement::shifted, Arrangement::transposed,
                                        Arrangement::reversed, Arrangement::one_head, Arrangement::one_batch}) {
    EXPECT_TRUE(trains_right(usual({.batch = 2, .heads = 2, .seq_q = 17, .seq_k = 33, .arrangement = arrangement})))
        << static_cast<int>(arrangement);
  }
  EXPECT_TRUE(trains_right(usual({.seq_q = 0, .seq_k = 5})));
  EXPECT_TRUE(trains_right(usual({.seq_q = 5, .seq_k = 0})));
  EXPECT_TRUE(trains_right(usual({.batch = 0})));
}

TEST_P(MoreBackwardKernels, WindowsSinksAndOffsets) {
  const Array offsets(DType::i64, {-20, 250});
  const Array logits(DType::f32, {0.5});
  for (const int left : {0, 37, 300}) {
    Training training(
        usual({.batch = 2, .seq_q = 200, .seq_k = 420}),
        {.q_offset = offsets.view(), .window = {left, 5}, .sink_tokens = left / 2 + 1, .sink_logits = logits.view()});
    training.through_lse = true;
    EXPECT_TRUE(training.trains_right(device())) << left;
  }
}

TEST_P(MoreBackwardKernels, KeysLeftOfEveryWindowAreNeverUsed) {
  Training training(usual({.seq_q = 2, .seq_k = 200}), {.causal = true, .window = {.left = 20}});
  for (Buffer* input : {&training.k, &training.v}) {
    const Buffer sound = *input;
    input->fill([&](Index at) { return at[2] < 178 ? not_a_number : sound.at(at); });
  }
  EXPECT_TRUE(training.trains_right(device()));
}

TEST_P(MoreBackwardKernels, EveryStepOfTheScoresTogether) {
  const Array slopes(DType::f32, {0.25, 0.0625});
  const Array bias(DType::f32, {2, 70, 150}, [](std::int64_t at) { return at / 150 == 9 ? -infinity : ripple(at); });
  const Array mask(DType::boolean, {2, 1, 70, 150}, [](std::int64_t at) { return ripple(at) > -0.8 ? 1 : 0; });
  const ScoreMod bend = [](Traced score, Traced, Traced head, Traced, Traced) { return score * (1.0 + 0.5 * head); };
  EXPECT_TRUE(trains_right(usual({.batch = 2, .heads = 2, .kv_heads = 1, .seq_q = 70, .seq_k = 150}),
                           {.causal = true,
                            .softcap = 3,
                            .bias = bias.view(),
                            .mask = mask.view(),
                            .alibi_slopes = slopes.view(),
                            .dropout = 0.25,
                            .seed = 7,
                            .score_mod = bend}));
}

TEST_P(MoreBackwardKernels, ARaggedBatchWithAWindowAMaskAndABias) {
  const Array q_starts(DType::i64, {0, 3, 150});
  const Array k_starts(DType::i32, {0, 40, 200});
  const Array bias(DType::f32, {2, 1, 150, 160}, ripple);
  const Array logits(DType::f32, {1.0, -1.0});
  const MaskMod stripes = [](Traced batch, Traced head, Traced query, Traced key) {
    return (batch + head + query + key) % 5 != 0;
  };
  EXPECT_TRUE(
      trains_right(usual({.heads = 2, .kv_heads = 1, .seq_q = 153, .seq_k = 200}), {.window = {50, 3},
                                                                                    .sink_tokens = 2,
                                                                                    .sink_logits = logits.view(),
                                                                                    .bias = bias.view(),
                                                                                    .mask_mod = stripes,
                                                                                    .cu_seqlens_q = q_starts.view(),
                                                                                    .cu_seqlens_k = k_starts.view()}));
}

TEST_P(MoreBackwardKernels, AMaskThatHidesAndShowsWholeBlocks) {
  const MaskMod documents = [](Traced, Traced, Traced query, Traced key) { return (query < 260) == (key < 260); };
  EXPECT_TRUE(trains_right(usual({.seq_q = 400, .seq_k = 400}), {.mask_mod = documents}));
}

TEST_P(MoreBackwardKernels, PaddingHasNoWeightWhenEveryScoreIsLow) {
  const Array mask(DType::boolean, {1.0});
  for (const auto& [queries, keys] : {std::pair{64, 64}, {1, 128}, {1, 1}}) {
    Training training({.seq_q = queries, .seq_k = keys, .dim = 16}, {.scale = 7.5, .mask = mask.view()});
    training.q.fill(1.0);
    training.k.fill(-1.0);
    training.v.fill(1.0);
    training.d_out.fill(1.0);
    training.train(device());
    EXPECT_THAT(training.d_q.values(), Each(DoubleNear(0, 1e-4)));
    EXPECT_THAT(training.d_k.values(), Each(DoubleNear(0, 1e-4)));
    EXPECT_THAT(training.d_v.values(), Each(static_cast<double>(queries) / keys));
  }
}

TEST_P(MoreBackwardKernels, ABiasIsSummedOverTheAxesThatBroadcast) {
  const Array zeros(DType::f32, {1, 1, 1, 2}, [](std::int64_t) { return 0; });
  Training training(usual({.batch = 2, .heads = 3, .seq_q = 4, .seq_k = 2}), {.bias = zeros.view()});
  training.q.fill(0.0);
  training.v.fill([](Index at) { return at[3] == 0 ? at[2] : 0; });
  training.d_out.fill(1.0);
  training.run(device());
  api::BackwardCall call = training.call(device());
  call.gradients = {.bias = call.gradients.bias};
  api::attention_backward(call, {});
  EXPECT_THAT(elements_of(*training.d_bias), ElementsAre(DoubleNear(-6, 1e-5), DoubleNear(6, 1e-5)));

  for (const std::vector<std::int64_t>& shape : {std::vector<std::int64_t>{2, 1, 1, 134}, {2, 130, 1}, {2, 2, 1, 1}}) {
    const Array bias(DType::f32, shape, ripple);
    Training other(usual({.batch = 2, .heads = 2, .seq_q = 130, .seq_k = 134}), {.bias = bias.view()});
    other.through_lse = true;
    EXPECT_TRUE(other.trains_right(device())) << testing::PrintToString(shape);
  }
}

TEST_P(MoreBackwardKernels, TheLowestBiasGivesFiniteGradients) {
  const Array bias(DType::f32, {1, 1, 1, 2}, [](std::int64_t) { return std::numeric_limits<float>::lowest(); });
  Training training(usual({.seq_q = 4, .seq_k = 2}), {.bias = bias.view()});
  training.train(device());
  for (const Buffer* gradient : {&training.d_q, &training.d_k, &training.d_v})
    EXPECT_THAT(gradient->values(), Each(DoubleNear(0, 100)));
}

TEST_P(MoreBackwardKernels, DropoutHasTheForwardsPattern) {
  Training training({.batch = 2, .heads = 2, .seq_q = 64, .seq_k = 64, .out_dtype = DType::f32},
                    {.dropout = 0.25, .seed = 1});
  training.q.fill(0.0);
  for (Buffer* identity : {&training.v, &training.d_out})
    identity->fill([](Index at) { return at[2] == at[3] ? 1 : 0; });
  training.train(device());
  Buffer turned = training.out;
  turned.fill([&](Index at) { return training.out.at({at[0], at[1], at[3], at[2]}); });
  EXPECT_THAT(training.d_v.values(), Pointwise(DoubleNear(1e-6), turned.values()));
  EXPECT_THAT(turned.values(), testing::Contains(DoubleNear(1.0 / 48, 1e-6)));
}

// The output is linear in v, so its sum against dO is that of v against dV, if both passes drop the same weights.
TEST_P(MoreBackwardKernels, DropoutAgreesAmong2To32Scores) {
  if (is_simulated()) GTEST_SKIP() << "too slow in the simulator";
  Training training({.dtype = DType::f32, .heads = 2, .seq_q = 65536, .seq_k = 65536, .dim = 8},
                    {.causal = true, .window = {.left = 7}, .dropout = 0.5});
  training.train(device());
  const auto sum_of_products = [](const Buffer& first, const Buffer& second) {
    const std::vector<double> left = first.values();
    return std::inner_product(left.begin(), left.end(), second.values().begin(), 0.0);
  };
  EXPECT_NEAR(sum_of_products(training.out, training.d_out), sum_of_products(training.v, training.d_v), 0.01);
}

TEST_P(MoreBackwardKernels, MoreSequencesThanAGridsAxisHolds) {
  if (is_simulated()) GTEST_SKIP() << "too slow in the simulator";
  Training training(usual({.batch = 65536}), {.causal = true});
  training.train(device());
  EXPECT_THAT(training.d_v.values(), Pointwise(DoubleNear(1e-5), training.d_out.values()));
}

// The tensors lie side by side in each of three far rows. Only those pages are touched.
TEST_P(MoreBackwardKernels, TokensFarApart) {
  const Array bias(usual_type(), {1, 3, 3}, ripple);
  Training training(usual({.seq_q = 3, .seq_k = 3}), {.bias = bias.view()});
  training.train(device());

  runtime::Device& place = runtime::device_named(device());
  const std::int64_t element_bytes = numeric::bytes(usual_type());
  const std::int64_t stride = far_stride(device()) * 2 / element_bytes;
  constexpr std::int64_t room_bytes = 64;
  const runtime::Memory memory = place.allocate(2 * stride * element_bytes + 5 * room_bytes);
  api::Stage stage(place, nullptr);
  api::BackwardCall call = training.call(device());
  char* next = static_cast<char*>(memory.get());
  for (Tensor* tensor : {&call.q, &call.k, &call.v, &call.d_out, &*call.options.bias}) {
    const std::int64_t row_bytes = tensor->strides[1] * element_bytes;
    for (int token = 0; token < 3; ++token) {
      place.copy_to_device(next + token * stride * element_bytes, static_cast<char*>(tensor->data) + token * row_bytes,
                           row_bytes, nullptr);
    }
    tensor->data = std::exchange(next, next + room_bytes);
    tensor->strides[1] = stride;
    tensor->location = api::location_of(place);
  }
  for (Tensor* result : {&call.out, &call.lse}) *result = stage.input(*result);
  const Training dense = training;
  for (Buffer* gradient : {&training.d_q, &training.d_k, &training.d_v}) gradient->fill(not_a_number);
  api::for_each_gradient(call.gradients,
                         [&](std::string_view, Tensor& gradient) { gradient = stage.output(gradient); });
  api::attention_backward(call, {});
  stage.finish();
  EXPECT_EQ(training.d_q.values(), dense.d_q.values());
  EXPECT_EQ(training.d_k.values(), dense.d_k.values());
  EXPECT_EQ(training.d_v.values(), dense.d_v.values());
}

TEST_P(MoreBackwardKernels, EachOperationOfAFormulaHasItsSlope) {
  const ScoreMod all = [](Traced s, Traced, Traced, Traced query, Traced key) {
    const Traced positive = 1.0 + abs(s);
    const Traced smooth = sin(s) * cos(s) + tanh(s) / positive - sqrt(positive) + sigmoid(-s) + exp2(-positive);
    const Traced kinked = maximum(s, 0.3) - minimum(s * s, 2.0) + where(s > 0.1, log(s) * 0.1, log2(positive));
    return where((query + key) % 7 == 6, -infinity,
                 smooth + kinked + pow(positive, s * 0.1) + (s + 20.0) % 40.0 - 20.0);
  };
  EXPECT_TRUE(trains_right({.dtype = DType::f32, .seq_q = 20, .seq_k = 30, .dim = 16}, {.score_mod = all}));
}

// Each array's gradient is a sum of those of the scores, which the reference gives as the gradient of a whole bias.
TEST_P(MoreBackwardKernels, CapturedArraysGetSumsThatRepeatBitForBit) {
  constexpr std::int64_t heads = 2, queries = 70, keys = 80, distances = 9;
  const Array by_distance(DType::f32, {heads, distances}, ripple);
  const Array by_key(DType::f32, {keys - 5}, ripple);
  const Array by_head(DType::f32, {0.5, -1.0});
  const ScoreMod add = [&](Traced score, Traced, Traced head, Traced query, Traced key) {
    return score + lookup(by_distance.view(), {head, (query - key) % distances - distances}) -
           2.0 * lookup(by_key.view(), {key}) + lookup(by_head.view(), {head});
  };
  Training training(usual({.heads = heads, .seq_q = queries, .seq_k = keys}), {.causal = true, .score_mod = add});
  training.through_lse = true;
  training.run(device());

  const Array no_bias(DType::f32, {heads, queries, keys}, [](std::int64_t) { return 0; });
  reference::BackwardInputs inputs = training.inputs();
  inputs.options.bias = no_bias.view();
  const std::vector<double> d_scores = reference::gradients(inputs).bias;
  std::array exact{std::vector<double>(heads * distances), std::vector<double>(keys - 5), std::vector<double>(heads)};
  for (std::int64_t at = 0; at < std::ssize(d_scores); ++at) {
    const std::int64_t head = at / keys / queries, query = at / keys % queries, key = at % keys;
    exact[0][head * distances + (query - key + keys * distances) % distances] += d_scores[at];
    if (key < keys - 5) exact[1][key] -= 2 * d_scores[at];
    exact[2][head] += d_scores[at];
  }

  const auto differentiate = [&](const Array& array) {
    const Array gradient = nans_like(array.view());
    api::BackwardCall call = training.call(device());
    call.gradients = {.arrays = {{array.view(), gradient.view()}}};
    api::attention_backward(call, {});
    return elements_of(gradient);
  };
  const std::array found{differentiate(by_distance), differentiate(by_key), differentiate(by_head)};
  // In bf16 the sums inherit the rounding of the output, which is 2^-9 of it.
  const double bound = usual_type() == DType::f32 ? reference::f32_relative_bound : 0x1p-7;
  for (const int array : {0, 1, 2})
    EXPECT_LE(reference::relative_error(found.at(array), exact.at(array)), bound) << array;
  EXPECT_EQ(differentiate(by_distance), found[0]);
}

class AmdBackwardKernels : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, AmdBackwardKernels, testing::Values("gfx1100", "gfx1201", "gfx942", "gfx1250"),
                         [](const auto& info) { return info.param; });

TEST_P(AmdBackwardKernels, StayWithinThriceTheUnfusedError) {
  Training training({.dtype = DType::f16, .heads = 2, .kv_heads = 1, .seq_q = 70, .seq_k = 140, .dim = 48},
                    {.causal = true});
  EXPECT_TRUE(training.trains_right("sim:" + GetParam()));
}

TEST(BackwardArguments, MistakesAreNamedAndNothingIsWritten) {
  const Array table(DType::f32, {1.0, 2.0});
  const Training training({.heads = 2, .seq_q = 3, .seq_k = 5, .dim = 16});
  const auto expect_refusal = [&](const std::function<void(api::BackwardCall&)>& spoil, const std::string& message) {
    api::BackwardCall call = training.call("cpu");
    spoil(call);
    EXPECT_THAT([&] { api::attention_backward(call, {}); }, testing::ThrowsMessage<Error>(HasSubstr(message)));
  };
  expect_refusal([](auto& call) { call.d_out.shape[1] = 2; },
                 "d_out must have the shape [1, 3, 2, 16], but has [1, 2,");
  expect_refusal([](auto& call) { call.out.dtype = DType::i32; }, "out must be f32, f16 or bf16");
  expect_refusal([](auto& call) { call.lse.dtype = DType::f16; }, "lse must be f32");
  expect_refusal([](auto& call) { call.d_lse = call.q; }, "d_lse must be f32");
  expect_refusal([](auto& call) { call.q.dtype = DType::e4m3; }, "in the backward pass, but is e4m3");
  expect_refusal([](auto& call) { call.gradients.k = call.gradients.q; }, "dk must have the shape [1, 5, 2, 16]");
  expect_refusal([](auto& call) { call.gradients.v = call.gradients.k; }, "dv is written and so must not overlap dk");
  expect_refusal([](auto& call) { call.gradients.q = call.d_out; }, "dq is written and so must not overlap d_out");
  expect_refusal([](auto& call) { call.gradients.q->strides[1] = 0; }, "dq is written and so must not overlap itself");
  expect_refusal([&](auto& call) { call.gradients.bias = table.view(); }, "needs a bias");
  expect_refusal([&](auto& call) { call.gradients.arrays = {{table.view(), table.view()}}; }, "does not look into it");
  expect_refusal([&](auto& call) { call.options.workspace = table.view(); }, "size it with backward_workspace_bytes");
  EXPECT_THAT(training.d_q.bytes, Each(0xFF));
}

TEST(BackwardArguments, ScratchIsTwoNumbersForEachQuery) {
  const Training training({.batch = 2, .heads = 3, .seq_q = 400, .seq_k = 900, .dim = 16});
  const auto [d_out, q, k, v, out, lse, gradients, options, d_lse, one_sweep] = training.call("cpu");
  EXPECT_EQ(backward_workspace_bytes(d_out, q, k, v, out, lse, gradients, options), 2 * 3 * 400 * 8 + 16);
}

}  // namespace
}  // namespace warpkiln::test
