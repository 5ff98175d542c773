// What runs on whichever Vulkan driver there is. A fault of the device is played by a stand-in for one of its
// functions.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <numeric>

#include "api/attention/attention.h"
#include "api/placement.h"
#include "kernels/attention/schedule.h"
#include "random/program.h"
#include "reference/accuracy.h"
#include "runtime/cache.h"
#include "runtime/compile.h"
#include "support/files.h"
#include "support/suite.h"
#include "vulkan/fixture.h"
#include "warpkiln/warpkiln.h"

namespace warpkiln::test {
namespace {

namespace vulkan = runtime::vulkan;
using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;
using vulkan::Matrices;

class VulkanKernels : public testing::Test {
 protected:
  void SetUp() override { need_vulkan_device(); }

  static std::unique_ptr<runtime::Device> device_with(Matrices most, const vulkan::Api& api = vulkan::system_api()) {
    return vulkan::make_device(api, 0, most);
  }

  static std::vector<Array> run(runtime::Device& device, const ir::Kernel& kernel, const Launch& launch) {
    static int kernels = 0;
    return run_with(device, launch, [&](int blocks, const auto& arguments) {
      device.executable(runtime::Key("vulkan test", kernels++), [&] { return kernel; })
          .launch(blocks, arguments, nullptr);
    });
  }

  static Array waves(DType dtype, int rows, int columns, double pace) {
    Array array = dense_matrix(dtype, rows, columns);
    for (int index = 0; index < array.count(); ++index) array.set(index, std::sin(index * index % 1009 * pace));
    return array;
  }

  /// Each block writes its own number.
  static ir::Kernel numbering_kernel() {
    return lang::build_kernel("numbering", {.warps = 1}, [] {
      const lang::GlobalTensor out = lang::tensor_argument(DType::i32, {ir::any_size, 1});
      store(out, {lang::block_index(), 0}, lang::full(1, 1, 0, DType::i32) + lang::block_index());
    });
  }
};

// A driver for CPUs gets rolled loops and the careful softmax, so here it passes for a GPU.
TEST_F(VulkanKernels, AGpusScheduleIsRightWithEachKindOfMatrices) {
  vulkan::Api api = vulkan::system_api();
  api.properties = [](vulkan::Handle physical, vulkan::Properties2* properties) {
    vulkan::system_api().properties(physical, properties);
    if (properties->kind == 4) properties->kind = 3;
  };
  Array q = waves(DType::f16, 40, 16, 1), k = waves(DType::f16, 70, 16, 2), v = waves(DType::f16, 70, 16, 3);
  for (int column = 0; column < 16; ++column)
    k.set(3 * 16 + column, 400 * q.at(39 * 16 + column));  // The fast loop fails.
  for (const Matrices most : {Matrices::khr, Matrices::none, Matrices::nv2}) {
    if (most != Matrices::khr && !is_full_run()) break;  // The other suites have these two.
    Array out = dense_matrix(DType::f16, 40, 16);
    const auto view = [](const Array& array) {
      return Tensor::dense(array.memory.data(), array.dtype, {1, array.count() / 16, 1, 16});
    };
    const auto device = device_with(most, api);
    api::Stage stage(*device, nullptr);
    const AttentionOptions options{.causal = true};
    api::AttentionPlan(*device, stage.input(view(q)), stage.input(view(k)), stage.input(view(v)),
                       stage.output(view(out)), options,
                       fmt::format("{} fast_loop=1 q_in_registers=1 skew=1 join_tiles=1 preread=1",
                                   is_full_run() ? "queries=32 keys=8 warps=2" : "queries=8 keys=8 warps=1"))
        .launch(nullptr);
    stage.finish();
    const reference::Accuracy accuracy = reference::check_attention(view(q), view(k), view(v), view(out), options);
    EXPECT_TRUE(accuracy.within_bounds) << device->description() << ": " << reference::describe(accuracy);
  }
}

TEST_F(VulkanKernels, ALongPrefillIsNotSplitForWantOfWork) {
  const runtime::Device& device = runtime::device_named("vulkan");
  const kernels::AttentionProblem problem{.dtype = DType::f16, .dim = 128, .dim_v = 128};
  const kernels::Grid grid{.heads = 16, .cores = device.cores(), .most_keys = 16384};
  EXPECT_FALSE(choose_schedule(problem, device.target(), 16384, 16384, grid).schedule.split_keys);
}

TEST_F(VulkanKernels, AHalfPrecisionAccumulatorIsRightWhereOnlyF32Sums) {
  vulkan::Api api = vulkan::system_api();
  api.matrix_properties = [](vulkan::Handle physical, vulkan::Word* count,
                             vulkan::CooperativeMatrixProperties* entries) {
    const vulkan::Result result = vulkan::system_api().matrix_properties(physical, count, entries);
    if (entries != nullptr)
      *count = std::remove_if(entries, entries + *count, [](const auto& at) { return at.c != 1; }) - entries;
    return result;
  };
  const Launch launch{{waves(DType::f16, 16, 16, 1), waves(DType::f16, 128, 16, 2), waves(DType::f16, 128, 16, 3),
                       dense_matrix(DType::f32, 16, 16)}};
  const ir::Kernel kernel = half_accumulator_kernel();
  EXPECT_THAT(run(*device_with(Matrices::khr, api), kernel, launch)[3].values(),
              Pointwise(DoubleNear(5e-4), interpret(kernel, launch)[3].values()));
}

TEST_F(VulkanKernels, LanesThatTradeRunsStoreEachElementInItsPlace) {
  for (const auto& [dtype, alignment] : {std::pair{DType::f32, 4}, {DType::f32, 2}, {DType::f16, 8}}) {
    const ir::Kernel kernel = lang::build_kernel("trade", {.warps = 2}, [dtype = dtype, alignment = alignment] {
      const auto matrix = [&](DType of) { return lang::tensor_argument(of, {ir::any_size, ir::any_size}, alignment); };
      const lang::Value zeros = load(matrix(DType::f16), {0, 0}, 32, 16);
      const lang::Value sums = dot(zeros, transpose(zeros));  // It gives the tile the order of a matrix.
      store(matrix(dtype), {-1, 8}, sums + (lang::row_numbers(32) * 32 + lang::column_numbers(32)));
    });
    const Launch launch{{dense_matrix(DType::f16, 32, 16), dense_matrix(dtype, 27, 32)}};
    EXPECT_EQ(run(runtime::device_named("vulkan"), kernel, launch)[1].values(), interpret(kernel, launch)[1].values())
        << numeric::name(dtype) << ", aligned to " << alignment;
  }
}

TEST_F(VulkanKernels, ARoundingHappensEvenIfItIsWidenedAgain) {
  for (const DType narrow : {DType::f16, DType::bf16, DType::e4m3, DType::e5m2}) {
    const ir::Kernel kernel = lang::build_kernel("rounding", {.warps = 1}, [&] {
      const lang::GlobalTensor in = lang::tensor_argument(DType::f32, {1, 16});
      const lang::GlobalTensor out = lang::tensor_argument(DType::f32, {1, 16});
      store(out, {0, 0}, convert(round_to(load(in, {0, 0}, 1, 16), narrow), DType::f32));
    });
    Launch launch{{dense_matrix(DType::f32, 1, 16), dense_matrix(DType::f32, 1, 16)}};
    // Ties in each format, subnormals, and numbers past the largest.
    const std::array numbers{2555.0,  -2553.0, 257.0,   259.0, 17.0,  -19.0,   9.0,  11.0,
                             0x3p-10, 0x3p-17, 0x3p-25, 0.1,   465.0, 65519.0, -1e6, 0.0};
    for (int at = 0; at < length(numbers); ++at) launch.arrays[0].set(at, numbers.at(at));
    EXPECT_EQ(run(runtime::device_named("vulkan"), kernel, launch)[1].values(), interpret(kernel, launch)[1].values())
        << numeric::name(narrow);
  }
}

TEST_F(VulkanKernels, RandomProgramsAgreeWithTheInterpreter) {
  const unsigned count = is_full_run() ? 24 : 1;
  const std::array devices{device_with(Matrices::none), device_with(Matrices::khr), device_with(Matrices::nv2)};
  unsigned refusals = 0;
  for (unsigned seed = 0; seed < count; ++seed) {
    const Program program = random_program(seed);
    const std::vector<Array> expected = interpret(program.kernel, program.launch);
    try {
      const std::vector<Array> actual = run(*devices.at(seed % 3), program.kernel, program.launch);
      EXPECT_EQ(first_difference(actual, expected), "") << "seed " << seed;
    } catch (const ArgumentError& error) {
      EXPECT_THAT(error.what(), HasSubstr("bytes of shared memory"));
      ++refusals;
    }
  }
  EXPECT_LE(refusals, count / 3);
}

TEST_F(VulkanKernels, MoreBlocksThanAnAxisHoldsRunOnceEachAndThePipelineIsKept) {
  const TemporaryFolder cache;
  const std::optional<std::string> usual = environment("WARPKILN_CACHE_DIR");
  setenv("WARPKILN_CACHE_DIR", cache.path().c_str(), 1);
  const runtime::Statistics before = runtime::statistics();
  for (const int blocks : {70000, 3}) {
    const Array out =
        run(*device_with(Matrices::none), numbering_kernel(), {{dense_matrix(DType::i32, 140000, 1)}, {}, blocks})[0];
    for (int at = 0; at < out.count(); ++at) ASSERT_EQ(out.at(at), at < blocks ? at : 0);
  }
  EXPECT_EQ(runtime::statistics().compiles, before.compiles + 1);
  EXPECT_THAT(runtime::inspect_cache().entries,
              testing::Contains(testing::Field(&runtime::CacheEntry::name, HasSubstr("numbering-pipeline"))));
  setenv("WARPKILN_CACHE_DIR", usual.value_or("").c_str(), 1);
}

TEST_F(VulkanKernels, ACachedKernelNeedsNoShaderc) {
  const Launch launch{{dense_matrix(DType::i32, 2, 1)}, {}, 2};
  EXPECT_EQ(run(*device_with(Matrices::nv2), numbering_kernel(), launch)[0].at(1), 1);
  const std::optional<std::string> usual = environment("WARPKILN_SHADERC");
  setenv("WARPKILN_SHADERC", "/nothing", 1);
  const auto device = device_with(Matrices::nv2);
  setenv("WARPKILN_SHADERC", usual.value_or("").c_str(), 1);
  EXPECT_THAT(device->caveat(), HasSubstr("only cached kernels (Vulkan kernels need shaderc"));
  EXPECT_EQ(run(*device, numbering_kernel(), launch)[0].at(1), 1);
}

TEST_F(VulkanKernels, ALostDeviceIsAnErrorAndOthersLiveOn) {
  static bool lost = false;
  vulkan::Api api = vulkan::system_api();
  api.submit = [](vulkan::Handle queue, vulkan::Word count, const vulkan::SubmitInfo* info, vulkan::Handle fence) {
    return lost ? -4 : vulkan::system_api().submit(queue, count, info, fence);
  };
  const Launch launch{{dense_matrix(DType::i32, 2, 1)}, {}, 2};
  const auto device = device_with(Matrices::none, api);
  EXPECT_EQ(run(*device, numbering_kernel(), launch)[0].at(1), 1);
  lost = true;
  for (int call = 0; call < 20; ++call) {
    EXPECT_THAT([&] { run(*device, numbering_kernel(), launch); },
                ThrowsMessage<DeviceError>(HasSubstr("the device was lost")));
  }
  lost = false;
  EXPECT_EQ(run(*device_with(Matrices::none), numbering_kernel(), launch)[0].at(1), 1);
}

TEST_F(VulkanKernels, AFailedAllocationLeavesTheDeviceFitForUse) {
  vulkan::Api api = vulkan::system_api();
  api.allocate_memory = [](vulkan::Handle device, const vulkan::MemoryAllocateInfo* info, const void*,
                           vulkan::Handle* made) {
    return info->bytes > 1 << 20 ? -2 : vulkan::system_api().allocate_memory(device, info, nullptr, made);
  };
  const auto device = device_with(Matrices::none, api);
  EXPECT_THAT([&] { device->allocate(1 << 21); }, ThrowsMessage<DeviceError>(HasSubstr("the device is out of memory")));
  EXPECT_THAT([&] { device->allocate(std::size_t{1} << 50); }, ThrowsMessage<DeviceError>(HasSubstr("1125899906842")));
  int word = 0;
  EXPECT_THAT([&] { device->copy_to_host(&word, &word, 4, nullptr); },
              ThrowsMessage<ArgumentError>(HasSubstr("must lie in memory that warpkiln allocated")));
  EXPECT_EQ(run(*device, numbering_kernel(), {{dense_matrix(DType::i32, 2, 1)}, {}, 2})[0].at(1), 1);
}

TEST_F(VulkanKernels, ADeviceThatLacksAFeatureSaysWhich) {
  vulkan::Api api = vulkan::system_api();
  api.features = [](vulkan::Handle, vulkan::Features*) {};
  EXPECT_THAT([&] { device_with(Matrices::nv2, api); }, ThrowsMessage<DeviceError>(HasSubstr("lacks shaderInt64")));
  EXPECT_THAT([] { runtime::device_named("vulkan:99"); },
              ThrowsMessage<DeviceError>(HasSubstr("there is no vulkan:99")));
}

TEST_F(VulkanKernels, AMessageOfTheValidationLayerIsAnError) {
  if (environment("WARPKILN_VULKAN_VALIDATE") != "1") return skip_without_vulkan("WARPKILN_VULKAN_VALIDATE is not 1");
  vulkan::Api api = vulkan::system_api();
  api.create_fence = [](vulkan::Handle device, const vulkan::FenceCreateInfo*, const void*, vulkan::Handle* made) {
    const vulkan::FenceCreateInfo unknown_flag{.flags = 0x100};
    return vulkan::system_api().create_fence(device, &unknown_flag, nullptr, made);
  };
  EXPECT_THAT([&] { device_with(Matrices::none, api)->allocate(1); },
              ThrowsMessage<DeviceError>(HasSubstr("validation layer objected")));
}

TEST_F(VulkanKernels, ATensorLargerThanOneCopyStaysOnTheDevice) {
  std::vector<std::int64_t> numbers(5 << 20);
  std::iota(numbers.begin(), numbers.end(), 0);
  const DeviceTensor kept =
      DeviceTensor::copy_of(Tensor::dense(numbers.data(), DType::i64, {std::ssize(numbers)}), "vulkan");
  EXPECT_EQ(kept.view().location, (Location{Memory::vulkan, 0}));
  std::vector<std::int64_t> back(numbers.size());
  kept.copy_to(Tensor::dense(back.data(), DType::i64, {std::ssize(back)}));
  EXPECT_TRUE(back == numbers);
  EXPECT_THAT([&] { kept.copy_from(kept.view()); },
              ThrowsMessage<ArgumentError>(HasSubstr("must be in host memory, but is in vulkan:0")));
}

}  // namespace
}  // namespace warpkiln::test
