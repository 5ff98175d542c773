// Compiling ahead, and running where there is no compiler.
#include "warpkiln/warm_up.h"

#include <filesystem>

#include "api/attention/attention.h"
#include "api/placement.h"
#include "runtime/device_kinds.h"
#include "runtime/fixture.h"
#include "runtime/stand_in_cuda.h"
#include "runtime/stand_in_hip.h"
#include "support/suite.h"

namespace warpkiln::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class WarmUp : public RuntimeTest {
 protected:
  /// From here on, the cache is a copy in another place, and no compiler can be found.
  void ship() {
    std::filesystem::copy(path("cache"), path("shipped"), std::filesystem::copy_options::recursive);
    std::filesystem::remove_all(path("cache"));
    set("WARPKILN_CACHE_DIR", path("shipped"));
    for (const char* name : {"WARPKILN_CXX", "WARPKILN_NVRTC", "WARPKILN_HIP_CLANG"}) set(name, path("nothing"));
  }
};

TEST_F(WarmUp, LaunchesNothingAndThenCompilesEachKernelOnceAndSideBySide) {
  // Each compiler waits until there are two.
  ASSERT_TRUE(make_folder(path("started")));
  wrap_compiler("cd " + path("started") + "; touch $$\nfor try in $(seq 600); do [ $(ls | wc -l) = 2 ] && break; " +
                "sleep 0.1; done; [ $(ls | wc -l) = 2 ] || exit 1");
  const auto device = runtime::make_cpu_device();
  const auto calls = [&] {
    for (const int constant : {1, 2, 1}) EXPECT_FALSE(marks_correctly(*device, constant));
    EXPECT_EQ(compiles(), 0);
  };
  EXPECT_EQ(warm_up(calls, {.threads = 2}), 2);
  EXPECT_TRUE(marks_correctly(*device, 1) && marks_correctly(*device, 2));
  EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(2L, 0L));
}

TEST_F(WarmUp, CountsOneKernelUnderTwoKeysOnce) {
  const auto device = runtime::make_simulated_device(target::named("sm_80"));
  const auto calls = [&] {
    for (const int variant : {1, 2})
      device->executable(runtime::Key("twin", variant), [] { return marking_kernel(0); });
  };
  EXPECT_EQ(warm_up(calls), 1);
}

TEST_F(WarmUp, LeavesOtherThreadsAloneAndEndsWithAnError) {
  const auto device = runtime::make_simulated_device(target::named("sm_80"));
  const auto calls = [&] {
    marks_correctly(*device, 1);
    in_threads(1, [&](int) { EXPECT_TRUE(marks_correctly(*device, 2)); });
    warm_up([] {});
  };
  EXPECT_THAT([&] { warm_up(calls); }, throws<ArgumentError>("must not start another warm-up"));
  EXPECT_EQ(compiles(), 1);
  EXPECT_TRUE(marks_correctly(*device, 1));
}

TEST_F(WarmUp, RefusesBadOptions) {
  const auto with = [](const WarmUpOptions& options) { return [=] { warm_up([] {}, options); }; };
  EXPECT_THAT(with({.threads = -1}), throws<ArgumentError>("threads must be 1 or more"));
  EXPECT_THAT(with({.multiprocessors = 8}), throws<ArgumentError>("describes gpu, which is not given"));
  EXPECT_THAT(with({.gpu = "sm_90a"}), throws<ArgumentError>("multiprocessors must be from 1 to 4096"));
  for (const char* gpu : {"cpu", "sm_", "sm_75", "sm_89x", "gfx90a", "gfx1100 -o x"}) {
    EXPECT_THAT(with({.gpu = gpu, .multiprocessors = 8}), throws<ArgumentError>("gpu must be an architecture")) << gpu;
  }
}

TEST_F(WarmUp, TheCpuRunsAShippedKernelAndInterpretsAnyOther) {
  set("WARPKILN_THREADS", "3");
  const auto builder = runtime::make_cpu_device();
  warm_up([&] { marks_correctly(*builder, 1); });
  ship();
  const auto device = runtime::make_cpu_device();
  EXPECT_EQ(device->description(), builder->description());
  ::testing::internal::CaptureStderr();
  EXPECT_TRUE(marks_correctly(*device, 1));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(disk_hits(), 1);
  ::testing::internal::CaptureStderr();
  EXPECT_TRUE(marks_correctly(*device, 2));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("not cached run in a slow interpreter"));
}

TEST_F(WarmUp, AnotherCompilersKernelsServeOnceCompilingIsTurnedOff) {
  ASSERT_TRUE(marks_correctly(*runtime::make_cpu_device(), 1));
  wrap_compiler("exit 1");
  set("WARPKILN_COMPILE", "0");
  EXPECT_TRUE(marks_correctly(*runtime::make_cpu_device(), 1));
  EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(1L, 1L));
}

class WarmUpKernels : public WarmUp {
 protected:
  Tensor rows(int which, Location location = {}) {
    return Tensor::dense(&data_.at(which), DType::f16, {1, 2, 1, 32}, location);
  }

  void warm_up_for(const WarmUpOptions& options) {
    EXPECT_EQ(warm_up([&] { attention(rows(0), rows(0), rows(0), rows(1)); }, options), 1);
  }

  void attend_on(runtime::Device& device, Memory memory, const AttentionOptions& options = {}) {
    const Tensor in = rows(0, {memory});
    api::AttentionPlan(device, in, in, in, rows(1, {memory}), options).launch(nullptr);
  }

  static auto throws_for_lack_of(const std::string& compiler) {
    return ::testing::ThrowsMessage<DeviceError>(
        AllOf(HasSubstr("is not among the kernels"), HasSubstr("/shipped/"), HasSubstr(compiler)));
  }

 private:
  alignas(16) std::array<std::array<std::uint16_t, 64>, 2> data_{};
};

TEST_F(WarmUpKernels, GoFromAMachineWithNoAmdGpuToOneWithNoClang) {
  SKIP_IF_MISSING(runtime::missing_compiler(target::named("gfx942")));
  warm_up_for({.gpu = "gfx1101", .multiprocessors = 304});
  ship();
  auto* const hip = use_stand_in<StandInHip>("WARPKILN_HIP_RUNTIME", STAND_IN_HIP);
  SKIP_IF_MISSING(hip == nullptr ? "the stand-in runtime was built without hip_runtime_api.h" : "");
  EXPECT_THAT([] { runtime::make_hip_device(0); }, throws<DeviceError>("no HIP compiler")) << "none is for a gfx942";
  hip->architecture = "gfx1100";
  EXPECT_THAT([&] { attend_on(*runtime::make_hip_device(0), Memory::hip); }, throws_for_lack_of("no HIP compiler"));

  hip->architecture = "gfx1101";
  const auto device = runtime::make_hip_device(0);
  EXPECT_THAT(device->caveat(), HasSubstr("only cached kernels (no HIP compiler"));
  attend_on(*device, Memory::hip);
  EXPECT_THAT(hip->calls.back(), HasSubstr("hipModuleLaunchKernel"));
  EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(1L, 1L));
}

TEST_F(WarmUpKernels, GoFromAMachineWithNoNvidiaGpuToOneWithNoNvrtc) {
  if (const std::string reason = runtime::missing_compiler(target::named("sm_90a")); !reason.empty())
    GTEST_SKIP() << reason;
  warm_up_for({.gpu = "sm_90", .multiprocessors = 132});
  ship();
  auto* const driver = use_stand_in<StandIn>("WARPKILN_CUDA_DRIVER", STAND_IN_CUDA);
  if (driver == nullptr) GTEST_SKIP() << "the stand-in driver was built without cuda.h";
  set("WARPKILN_CUDA_TARGET", "");
  const auto device = runtime::make_cuda_device(0);
  attend_on(*device, Memory::cuda);
  EXPECT_STREQ(driver->architecture.data(), "sm_90a");
  EXPECT_EQ(driver->launch.blocks, 1U);
  EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(1L, 1L));
  EXPECT_THAT([&] { attend_on(*device, Memory::cuda, {.softcap = 1}); }, throws_for_lack_of("no NVRTC"));
}

TEST_F(WarmUp, KernelsForAnotherMachineMustReachTheDisk) {
  SKIP_IF_MISSING(runtime::missing_compiler(target::named("gfx942")));
  set("WARPKILN_CACHE_MEGABYTES", "0");
  const auto call = [] { marking_executable(api::device_for({}, ""), 1); };
  EXPECT_THAT([&] { warm_up(call, {.gpu = "gfx942", .multiprocessors = 1}); },
              throws<DeviceError>("only in the disk cache, but it is off"));
}

}  // namespace
}  // namespace warpkiln::testing
