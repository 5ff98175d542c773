#include "api/matmul/matmul.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <deque>
#include <functional>
#include <numeric>
#include <random>
#include <regex>
#include <tuple>

#include "numeric/element.h"
#include "passes/pipeline.h"
#include "reference/matmul.h"
#include "runtime/compile.h"
#include "support/error.h"
#include "support/launch.h"
#include "support/ops.h"
#include "support/vulkan.h"

namespace warpkiln::test {
namespace {

using testing::HasSubstr;

struct MatmulShape {
  std::int64_t m = 3, n = 72, k = 96;
  DType dtype = DType::e4m3;
  DType out_dtype = DType::f32;
  int least_scale = 120, greatest_scale = 125;
  std::vector<int> offsets{};
};

/// Random inputs, and an output full of NaN.
class Product {
 public:
  explicit Product(const MatmulShape& shape) {
    const std::int64_t experts = std::max(length(shape.offsets) - 1, 1);
    x = normals(shape.dtype, {shape.m, shape.k});
    weights = made(DType::u8, {experts, shape.n, shape.k / 2}, [&] { return random_() % 256; });
    scales = made(DType::u8, {experts, shape.n, shape.k / 32},
                  [&] { return shape.least_scale + random_() % (shape.greatest_scale - shape.least_scale + 1); });
    out = made(shape.out_dtype, {shape.m, shape.n}, [] { return NAN; });
    if (shape.offsets.empty()) {
      weights = Tensor::dense(weights.data, DType::u8, {shape.n, shape.k / 2});
      scales = Tensor::dense(scales.data, DType::u8, {shape.n, shape.k / 32});
    } else {
      options.group_offsets =
          made(DType::i32, {experts + 1}, [&, next = 0]() mutable { return shape.offsets[next++]; });
    }
  }

  Tensor normals(DType dtype, std::initializer_list<std::int64_t> shape) {
    return made(dtype, shape, [&] { return std::normal_distribution<>()(random_); });
  }

  void run(const std::string& device, std::string_view amendment = {}) {
    options.device = device;
    api::scaled_matmul(x, weights, scales, out, options, amendment);
  }

  [[nodiscard]] std::vector<double> results() const { return reference::read_entries(out, entries()); }
  [[nodiscard]] std::vector<double> exact() const {
    return reference::scaled_matmul(x, weights, scales, options, entries());
  }

  void expect_right(const std::string& device, std::string_view amendment = {}) {
    for (const auto& [row, column] : entries()) {
      numeric::store(out.data, row * out.strides[0] + column * out.strides[1], out.dtype, NAN);
    }
    run(device, amendment);
    const reference::MatmulAccuracy accuracy = reference::compare(out, entries(), exact());
    EXPECT_LE(accuracy.relative_error, accuracy.bound) << device << " " << amendment;
  }

  Tensor x, weights, scales, out;
  MatmulOptions options;

 private:
  template <typename Draw>
  Tensor made(DType dtype, std::initializer_list<std::int64_t> shape, Draw draw) {
    const std::int64_t count = std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
    void* data = memory_.emplace_back(count * numeric::bytes(dtype)).data();
    for (std::int64_t index = 0; index < count; ++index) numeric::store(data, index, dtype, draw());
    return Tensor::dense(data, dtype, shape);
  }

  [[nodiscard]] std::vector<reference::Entry> entries() const { return reference::sample_entries(out, 1 << 20); }

  std::mt19937 random_{1};
  std::deque<std::vector<char>> memory_;
};

std::vector<std::string> matmul_devices() {
  std::vector<std::string> names = simulated_devices();
  if (std::getenv("WARPKILN_TEST_FULL") == nullptr) {
    for (const char* name : {"sim:sm_86", "sim:gfx1100", "sim:gfx1201"}) std::erase(names, name);
  }
  names.emplace_back("cpu");
  if (runtime::best_device().target().is_gpu()) names.push_back(runtime::best_device().name());
  return with_vulkan(names);
}

class MatmulKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "vulkan") need_vulkan_device();
  }
};

TEST_P(MatmulKernels, AreRightForEachTypeOfX) {
  for (const DType dtype : {DType::e4m3, DType::e5m2, DType::bf16, DType::f16}) {
    Product({.k = 608, .dtype = dtype}).expect_right(GetParam());
  }
}

TEST_P(MatmulKernels, SplitALongContraction) {
  Product product({.m = 2, .n = 24, .k = 2048, .out_dtype = DType::bf16});
  product.options.x_scale = 0.37;
  product.options.bias = product.normals(DType::f32, {24});
  product.expect_right(GetParam(), "splits=3");
}

TEST_P(MatmulKernels, AreRightWithManyRows) {
  Product product({.m = 260, .n = 40, .k = 160, .out_dtype = DType::bf16});
  product.options.x_scale = product.normals(DType::f32, {260});
  product.options.bias = product.normals(DType::bf16, {40});
  product.expect_right(GetParam());
  if (GetParam() != "sim:sm_90a" && !GetParam().starts_with("cuda")) return;
  // Now the survey must find one scale that cannot be folded.
  numeric::store(product.scales.data, 37 * 5 + 4, DType::u8, 155);
  product.expect_right(GetParam());
}

TEST_P(MatmulKernels, AreRightWhereScalesLieFarApart) {
  Product product({.k = 608, .least_scale = 100, .greatest_scale = 140});
  // Only the small blocks count in row 0, so no rounding can hide their loss.
  for (int k = 0; k < 608; ++k) {
    if (numeric::load(product.scales.data, k / 32, DType::u8) > 110) numeric::store(product.x.data, k, DType::e4m3, 0);
  }
  product.expect_right(GetParam());
  EXPECT_NEAR(product.results()[0] / product.exact()[0], 1, 1e-3);
}

TEST_P(MatmulKernels, GiveEachGroupItsExpertAndTheRestZeros) {
  Product product({.m = 44, .n = 40, .offsets = {0, 0, 3, 3, 22, 23, 40, 40}});
  product.options.bias = product.normals(DType::bf16, {7, 40});
  numeric::store(product.x.data, 41 * 96, DType::e4m3, NAN);
  product.expect_right(GetParam());
}

TEST_P(MatmulKernels, TakeAnyStrides) {
  Product product({.m = 5, .n = 19, .dtype = DType::bf16});
  product.x.strides = {1, 5};
  product.scales.strides = {1, 19};
  product.out.strides = {1, 5};
  product.weights = Tensor::dense(product.weights.data, DType::u8, {19, 3, 16});
  product.weights.strides = {16, 19 * 16, 1};
  product.expect_right(GetParam());
  Product({.k = 0, .dtype = DType::bf16}).expect_right(GetParam());
}

TEST_P(MatmulKernels, KnowEveryCodeUnderEveryScale) {
  for (const DType dtype : {DType::e4m3, DType::f16}) {
    // Row i of the weights has scale i, and every code twice; x picks out one of them.
    Product product({.m = 3, .n = 256, .k = 32, .dtype = dtype});
    for (int index = 0; index < 256 * 32; ++index) {
      numeric::store_code(product.weights.data, index, DType::e2m1, index / 32 == 254 ? 2 : (index + index / 32) % 16);
      numeric::store(product.scales.data, index / 32, DType::u8, index >> 5);
    }
    for (int index = 0; index < 3 * 32; ++index)
      numeric::store(product.x.data, index, dtype, index % 37 == 0 ? 256 : 0);
    numeric::store(product.x.data, 0, dtype, 0x1p-9);
    product.run(GetParam());
    const std::vector<double> exact = product.exact();
    const std::vector<double> results = product.results();
    for (int index = 0; index < length(exact); ++index) {
      const double wanted = numeric::round_to(exact[index], DType::f32);
      if (std::abs(wanted) < 0x1p-118 && wanted != 0) continue;  // GPUs may flush what is subnormal.
      EXPECT_THAT(results[index], testing::NanSensitiveDoubleEq(wanted)) << index / 256 << " scale " << index % 256;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, MatmulKernels, testing::ValuesIn(matmul_devices()),
                         [](const auto& info) { return std::regex_replace(info.param, std::regex(":"), "_"); });

class VulkanMatmulKernels : public testing::Test {
  void SetUp() override { need_vulkan_device(); }
};

// As a GPU with matrices of f16 alone does it.
TEST_F(VulkanMatmulKernels, FoldTheirScalesIntoF16) {
  Product({.m = 9, .n = 24}).expect_right("vulkan", "fold=1 outputs=16 tokens=8 warps=2");
}

std::vector<std::string> hopper_devices() {
  std::vector<std::string> names{"sim:sm_90a"};
  if (runtime::best_device().target().name == "sm_90a") names.push_back(runtime::best_device().name());
  return names;
}

kernels::MatmulSchedule hopper_schedule(const kernels::MatmulLengths& lengths, kernels::MatmulProblem problem = {}) {
  if (lengths.experts > 1) problem.group_offsets = DType::i32;
  return kernels::choose_schedule(problem, target::named("sm_90a"), lengths, 132).schedule;
}

/// The schedule that a small product gets only on a small chip.
std::string for_many_tokens() { return kernels::describe(hopper_schedule({4096, 4096, 4096})); }

TEST(HopperMatmulKernels, AreRightUnderEachOfTheirSchedules) {
  for (const std::string& device : hopper_devices()) {
    for (const std::int64_t m : {30, 60, 100}) {
      for (const std::int64_t n : {40, 136}) Product({.m = m, .n = n, .k = 512}).expect_right(device);
    }
    for (const DType dtype : {DType::bf16, DType::f16}) {
      Product({.m = 200, .n = 136, .dtype = dtype, .least_scale = 110}).expect_right(device);
      Product({.m = 200, .n = 136, .dtype = dtype, .least_scale = 90}).expect_right(device);
    }
    Product({.m = 300, .n = 40, .least_scale = 90, .offsets = {0, 20, 290}}).expect_right(device);
  }
}

TEST(HopperMatmulKernels, CarryTheirScalesFromTripToTrip) {
  for (const std::string& device : hopper_devices()) {
    // Trips of one step and of two, with scales that come through a ring and that threads load ahead.
    for (const std::int64_t k : {1536, 1440, 3072, 2880}) {
      for (const std::int64_t m : {5, 30}) Product({.m = m, .n = 24, .k = k}).expect_right(device, "splits=1");
    }
    Product({.m = 100, .n = 24, .k = 1440}).expect_right(device, "splits=1");
    // The second round comes after the next kernel has been admitted.
    Product({.n = 24, .k = 2880, .least_scale = 90}).expect_right(device, "splits=1");
  }
}

TEST(HopperMatmulSchedules, StreamOnlyWeightsThatOneTileReads) {
  EXPECT_TRUE(hopper_schedule({128, 4096, 4096}).stream_weights);
  EXPECT_TRUE(hopper_schedule({200, 4096, 4096, 32}).stream_weights);
  EXPECT_FALSE(hopper_schedule({129, 4096, 4096}).stream_weights);
  EXPECT_FALSE(hopper_schedule({4096, 4096, 4096}).stream_weights);
}

TEST(HopperMatmulSchedules, KeepAsManyWeightsUnderWayForOneBlockAsForTwo) {
  EXPECT_EQ(hopper_schedule({4, 64 * 132, 4096}).depth, 2 * hopper_schedule({4, 2 * 64 * 132, 4096}).depth);
}

TEST(HopperMatmulSchedules, DoNotPadAShortRowToALongTrip) {
  for (const std::int64_t k : {512, 1024, 1536}) EXPECT_EQ(k % hopper_schedule({4, 8192, k}).trip(), 0) << k;
}

TEST(HopperMatmulKernels, TakeTheirScalesFromTheSurvey) {
  for (const std::string& device : hopper_devices()) {
    // Rows of scales that are read as words and as bytes, many steps and one, and an odd count of widened ones.
    for (const std::int64_t k : {512, 160, 32}) {
      for (const int least_scale : {110, 90}) {
        Product product({.m = 140, .n = 72, .k = k, .out_dtype = DType::bf16, .least_scale = least_scale});
        product.expect_right(device, for_many_tokens());
      }
    }
  }
}

TEST(HopperMatmulKernels, HalveTheTilesOfARaggedLastWave) {
  for (const std::string& device : hopper_devices()) {
    // One tile more than there are blocks.
    const std::int64_t m = 256 * runtime::device_named(device).cores() + 200;
    Product({.m = m, .n = 8, .k = 160, .out_dtype = DType::bf16}).expect_right(device, for_many_tokens());
  }
}

TEST(HopperMatmulKernels, KeepAHugeScaleApartFromAHugeXScale) {
  Product product({.m = 2, .n = 8, .least_scale = 250, .greatest_scale = 250});
  product.options.x_scale = 0x1p30;
  for (int index = 0; index < 2 * 96; ++index) numeric::store(product.x.data, index, DType::e4m3, 0);
  product.run("sim:sm_90a", for_many_tokens());
  EXPECT_THAT(product.results(), testing::Each(0));
}

TEST(HopperMatmulKernels, RefuseSchedulesThatContradictThemselves) {
  const auto expect_refused = [](Product product, const char* amendment, const char* message) {
    EXPECT_THAT([&] { product.run("sim:sm_90a", amendment); },
                testing::ThrowsMessage<ArgumentError>(HasSubstr(message)));
  };
  expect_refused(Product({}), "survey=1 fold=0", "survey=1 needs fold=1, widen_first=1 or an x in bf16");
  expect_refused(Product({}), "survey=1 contraction=256", "survey=1 needs steps=1 and a contraction of");
  expect_refused(Product({}), "halve_last_wave=1", "halve_last_wave=1 needs survey=1, pieces=2");
  expect_refused(Product({.offsets = {0, 3}}), "head_start=64", "must be 0 with group_offsets");
}

TEST(HopperMatmulKernels, KeepTheirErrorAsTheContractionGrows) {
  for (const std::string& device : hopper_devices()) {
    Product product({.m = 1, .n = 8, .k = 16384});
    // With all terms positive, sums that truncate would drift.
    for (int index = 0; index < 8 * 8192; ++index) static_cast<char*>(product.weights.data)[index] &= 0x77;
    for (int index = 0; index < 16384; ++index) static_cast<char*>(product.x.data)[index] &= 0x7F;
    product.expect_right(device, "splits=1");
  }
}

TEST(HopperMatmulKernels, StayInBoundsWhateverTheOffsetsOnTheDevice) {
  Product product({.m = 20, .n = 8, .offsets = {-5, 1 << 30, 3, -(1 << 30)}});
  const auto& [x, weights, scales, out] = std::tie(product.x, product.weights, product.scales, product.out);
  api::MatmulPlan(runtime::device_named("sim:sm_90a"), api::task_of(x, weights, scales, out, product.options))
      .launch(nullptr);
  EXPECT_TRUE(std::isfinite(product.results().back()));
}

ir::Kernel hopper_matmul_kernel(DType dtype, const kernels::MatmulLengths& lengths) {
  const kernels::MatmulProblem problem{.x_dtype = dtype, .scale_alignment = lengths.k % 512 == 0 ? 16 : 1};
  return kernels::matmul_kernel({.problem = problem, .schedule = hopper_schedule(lengths, problem)});
}

TEST(HopperMatmulKernels, MultiplyFoldedWeightsFromRegistersInFp8) {
  ir::Kernel kernel = hopper_matmul_kernel(DType::e4m3, {4096, 5760, 2880});
  passes::lower(kernel, target::named("sm_90a"));
  // Four for each piece, in the loop and in the last step, of a whole tile and of a half.
  EXPECT_EQ(count_ops(kernel.body, ir::Opcode::wgmma), 24);
  EXPECT_EQ(kernel.type(first_op(kernel.body, ir::Opcode::wgmma).operands[0]), ir::vector_type(DType::e5m2, 16));
}

TEST(HopperMatmulKernels, AssembleWithoutSpillsOrSerialisedDots) {
  for (const auto& [dtype, m, k] :
       {std::tuple{DType::e4m3, 16, 8192}, std::tuple{DType::e4m3, 16, 2880}, std::tuple{DType::e4m3, 128, 8192},
        std::tuple{DType::e4m3, 4096, 8192}, std::tuple{DType::bf16, 4096, 8192}}) {
    const std::string log = runtime::compile(hopper_matmul_kernel(dtype, {m, 8192, k}), target::named("sm_90a")).log;
    EXPECT_THAT(log, HasSubstr(" 0 bytes spill stores"));
    EXPECT_THAT(log, testing::Not(testing::ContainsRegex("serialized|injected|ignored|warning")));
  }
}

TEST(MatmulWorkspaceKernels, HoldTheScratchMemory) {
  Product product({.m = 2, .n = 8, .k = 1024});
  product.options.device = "sim:sm_80";
  const std::int64_t bytes =
      matmul_workspace_bytes(product.x, product.weights, product.scales, product.out, product.options);
  std::vector<char> memory(bytes + 1, 'a');
  product.options.workspace = Tensor::dense(&memory.at(1), DType::u8, {bytes - 1});
  EXPECT_THAT([&] { product.run("sim:sm_80"); },
              testing::ThrowsMessage<ArgumentError>(HasSubstr("workspace must have at least")));
  product.options.workspace->shape[0] = bytes;
  product.expect_right("sim:sm_80");
  EXPECT_THAT(memory, testing::Contains(testing::Ne('a')));
}

template <typename Exception = ArgumentError>
void expect_matmul_refused(const std::function<void(Product&)>& spoil, const std::string& message) {
  Product product({.m = 4, .n = 8, .k = 64});
  const Tensor out = product.out;
  spoil(product);
  EXPECT_THAT([&] { product.run("cpu"); }, testing::ThrowsMessage<Exception>(HasSubstr(message)));
  EXPECT_TRUE(std::isnan(numeric::load(out.data, 0, out.dtype)));
}

TEST(MatmulArguments, AreRefusedByName) {
  expect_matmul_refused([](Product& at) { at.x.shape[1] = 48; }, "x must have a K that is a multiple of 32");
  expect_matmul_refused([](Product& at) { at.x.shape[1] = 32; }, "weights must have the K of x, 32");
  expect_matmul_refused([](Product& at) { at.x.rank = 1; }, "x must have the 2 axes [M, K], but has 1");
  expect_matmul_refused(
      [](Product& at) {
        at.scales.shape = {2, 8};
      },
      "scales must have the shape [N, K/32], which is [8, 2], but has [2, 8]");
  expect_matmul_refused([](Product& at) { at.scales.rank = 3; }, "for experts, give group_offsets");
  expect_matmul_refused([](Product& at) { at.out.shape[1] = 7; }, "out must have the shape [M, N], which is [4, 8]");
  expect_matmul_refused([](Product& at) { at.out.data = at.weights.data; }, "out is written and so must not overlap");
  expect_matmul_refused([](Product& at) { at.options.x_scale = 1e300; }, "x_scale must be finite in f32");
  expect_matmul_refused([](Product& at) { at.options.x_scale = at.normals(DType::f32, {3}); },
                        "x_scale must be a scalar or");
  expect_matmul_refused([](Product& at) { at.options.bias = at.normals(DType::f32, {4}); },
                        "bias must have the shape [8]");
  expect_matmul_refused<TypeError>([](Product& at) { at.x.dtype = DType::u8; },
                                   "x must be e4m3, e5m2, bf16 or f16, but is u8");
  expect_matmul_refused<TypeError>([](Product& at) { at.weights.dtype = DType::e2m1; }, "weights must be u8");
  expect_matmul_refused<TypeError>([](Product& at) { at.scales.dtype = DType::e4m3; }, "scales must be e8m0 or u8");
  for (const auto& [offsets, message] : {std::pair{std::vector{1, 2}, "group_offsets must start at 0"},
                                         std::pair{std::vector{0, 2, 1}, "group_offsets must never fall"},
                                         std::pair{std::vector{0, 4}, "group_offsets must stay within the 3 tokens"}}) {
    Product product({.offsets = offsets});
    EXPECT_THAT([&] { product.run("cpu"); }, testing::ThrowsMessage<ArgumentError>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace warpkiln::test
