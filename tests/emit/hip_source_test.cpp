// The emitted HIP source, run on the host, must give what the simulator makes of the IR: bit for bit.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "api/attention/attention.h"
#include "api/matmul/matmul.h"
#include "emit/hip_on_host.h"
#include "random/program.h"
#include "runtime/compile.h"
#include "sim/simulator.h"
#include "support/launch.h"
#include "support/process.h"
#include "support/suite.h"

namespace warpkiln::test {
namespace {

struct HostVariant {
  DType dtype;
  int dim;
  bool decorated;  ///< With a mask, a bias, a soft cap and dropout.
};

/// The output and the LSE of two heads of 33 queries and 140 keys.
std::vector<double> attend(runtime::Device& device, const HostVariant& variant) {
  constexpr int heads = 2;
  constexpr int queries = 33;
  constexpr int keys = 140;
  std::mt19937 random(variant.dim);
  const auto filled = [&](DType dtype, int rows, int columns) {
    Array array = dense_matrix(dtype, rows, columns);
    for (int at = 0; at < array.count(); ++at) array.set(at, (static_cast<int>(random() % 512) - 256) / 128.0);
    return array;
  };
  const auto view = [](const Array& array, std::initializer_list<std::int64_t> shape) {
    return Tensor::dense(array.memory.data(), array.dtype, shape);
  };
  const Array q = filled(variant.dtype, heads * queries, variant.dim);
  const Array k = filled(variant.dtype, keys, variant.dim);
  const Array v = filled(variant.dtype, keys, variant.dim);
  const Array bias = filled(DType::f32, queries, keys);
  Array mask = dense_matrix(DType::boolean, queries, keys);
  for (int at = 0; at < mask.count(); ++at) mask.set(at, at % keys < 64 || at % 3 == 0 ? 1 : 0);
  Array out =
      dense_matrix(numeric::bits(variant.dtype) == 8 ? DType::bf16 : variant.dtype, heads * queries, variant.dim);
  Array lse = dense_matrix(DType::f32, heads, queries);

  AttentionOptions options{.causal = true, .lse = view(lse, {1, heads, queries})};
  if (variant.decorated) {
    options.mask = view(mask, {queries, keys});
    options.bias = view(bias, {queries, keys});
    options.softcap = 5;
    options.dropout = 0.25;
  }
  api::AttentionPlan(device, view(q, {1, queries, heads, variant.dim}), view(k, {1, keys, 1, variant.dim}),
                     view(v, {1, keys, 1, variant.dim}), view(out, {1, queries, heads, variant.dim}), options)
      .launch(nullptr);
  std::vector<double> results = out.values();
  for (const double value : lse.values()) results.push_back(value);
  return results;
}

/// 5 x 96 by 24 x 96, with every code of a weight.
std::vector<double> multiply_scaled(runtime::Device& device, DType dtype) {
  Array x = dense_matrix(dtype, 5, 96);
  Array weights = dense_matrix(DType::u8, 24, 48);
  Array scales = dense_matrix(DType::u8, 24, 3);
  Array out = dense_matrix(DType::f32, 5, 24);
  for (int at = 0; at < x.count(); ++at) x.set(at, at % 23 / 4.0 - 3);
  for (int at = 0; at < weights.count(); ++at) weights.set(at, at * 37 % 256);
  for (int at = 0; at < scales.count(); ++at) scales.set(at, 120 + at % 13);
  const auto view = [](const Array& array) {
    return Tensor::dense(array.memory.data(), array.dtype, {array.view.sizes[0], array.view.sizes[1]});
  };
  api::MatmulPlan(device, api::task_of(view(x), view(weights), view(scales), view(out), MatmulOptions{}))
      .launch(nullptr);
  return out.values();
}

class HipSourceKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_IF_MISSING(runtime::missing_compiler(chip())); }

  static const target::Target& chip() { return target::named(GetParam()); }
  static runtime::Device& simulator() { return runtime::device_named("sim:" + GetParam()); }
};

TEST_P(HipSourceKernels, AttendAsTheSimulatorDoes) {
  std::vector<HostVariant> variants{{DType::f16, 48, false}, {DType::bf16, 32, true}};
  if (!is_full_run()) {
    variants.erase(variants.begin() + (chip().name == "gfx1201" ? 0 : 1));
  } else {
    variants.insert(variants.end(), {{DType::bf16, 128, false},
                                     {DType::f16, 30, true},
                                     {DType::f32, 32, false},
                                     {DType::bf16, 512, false},
                                     {DType::e4m3, 64, false},
                                     {DType::e5m2, 32, false}});
  }
  const auto host = make_hip_on_host(chip());
  for (const HostVariant& variant : variants) {
    EXPECT_EQ(attend(*host, variant), attend(simulator(), variant))
        << numeric::name(variant.dtype) << " " << variant.dim;
  }
}

TEST_P(HipSourceKernels, MultiplyAsTheSimulatorDoes) {
  if (!is_full_run() && chip().name != "gfx942") GTEST_SKIP() << "only in a full run";
  const auto host = make_hip_on_host(chip());
  for (const DType dtype : {DType::e4m3, DType::f16}) {
    const std::vector<double> expected = multiply_scaled(simulator(), dtype);
    EXPECT_THAT(expected, testing::Contains(testing::Ne(0)));
    EXPECT_EQ(multiply_scaled(*host, dtype), expected) << numeric::name(dtype);
  }
}

TEST_P(HipSourceKernels, RunRandomProgramsAsTheInterpreterDoes) {
  const auto host = make_hip_on_host(chip());
  const int count = is_full_run() ? 20 : 2;
  const int first = 100 * std::stoi(GetParam().substr(std::size("gfx") - 1));
  int runs = 0;
  for (int seed = first; runs < count; ++seed) {
    ASSERT_LT(seed, first + 10 * count) << "the target refuses nearly every program";
    const Program program = random_program(seed);
    const std::vector<Array> expected = interpret(program.kernel, program.launch);
    try {
      const auto& executable = host->executable(runtime::Key("random", seed), [&] { return program.kernel; });
      const std::vector<Array> actual = run_with(*host, program.launch, [&](int blocks, const auto& arguments) {
        executable.launch(blocks, arguments, nullptr);
      });
      for (int at = 0; at < length(actual); ++at) {
        EXPECT_THAT(actual[at].values(), testing::Pointwise(testing::NanSensitiveDoubleNear(0), expected[at].values()))
            << "seed " << seed;
      }
      ++runs;
    } catch (const ArgumentError&) {
      continue;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, HipSourceKernels, testing::Values("gfx1100", "gfx1201", "gfx942", "gfx1250"),
                         [](const auto& tested) { return tested.param; });

TEST(HipSlipKernels, AreCaught) {
  const target::Target& chip = target::named("gfx1250");
  SKIP_IF_MISSING(runtime::missing_compiler(chip));
  const HostVariant variant{DType::f16, 32, false};
  const std::vector<double> right = attend(runtime::device_named("sim:gfx1250"), variant);
  for (const auto& [old_text, new_text] : {std::pair<std::string, std::string>{"2u << 30", "1u << 30"},
                                           {"s_wait_tensorcnt(0)", "s_wait_tensorcnt(1)"},
                                           {"0xFEDCBA98", "0x76543210"},
                                           {"__ATOMIC_RELEASE, \"workgroup\"", "__ATOMIC_RELEASE, \"wavefront\""}}) {
    const auto host = make_hip_on_host(chip, [from = old_text, to = new_text](std::string source) {
      for (std::size_t at = source.find(from); at != std::string::npos; at = source.find(from, at)) {
        source.replace(at, from.size(), to);
      }
      return source;
    });
    try {
      EXPECT_NE(attend(*host, variant), right) << old_text << " as " << new_text;
    } catch (const sim::Fault&) {
      continue;
    }
  }
}

}  // namespace
}  // namespace warpkiln::test
