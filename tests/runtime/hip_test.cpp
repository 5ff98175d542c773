#include <array>
#include <cstdio>
#include <cstring>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/cache.h"
#include "runtime/device_kinds.h"
#include "runtime/fixture.h"
#include "runtime/hip_driver.h"
#include "runtime/stand_in_hip.h"
#include "support/suite.h"
#include "warpkiln/attention.h"

namespace warpkiln::testing {
namespace {

using runtime::make_hip_device;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const target::Target& cdna3() { return target::named("gfx942"); }

class HipClang : public RuntimeTest {
 protected:
  void SetUp() override { SKIP_IF_MISSING(runtime::missing_compiler(cdna3())); }
};

TEST_F(HipClang, GivesACodeObjectItsReportAndItsAssembly) {
  const std::string source = "extern \"C\" __attribute__((global)) void nothing() {}";
  const runtime::Binary binary = runtime::compile(source, cdna3());
  EXPECT_TRUE(binary.bytes.starts_with("\177ELF"));
  EXPECT_THAT(binary.log, ::testing::StartsWith("Function Name: nothing\n"));
  EXPECT_THAT(binary.log, HasSubstr("VGPRs Spill: 0"));
  EXPECT_THAT(runtime::amd_assembly(source, cdna3()), HasSubstr("s_endpgm"));
  EXPECT_THAT([] { runtime::compile("int x = nonsense;", cdna3()); }, throws<DeviceError>("identifier 'nonsense'"));
}

TEST_F(HipClang, SaysWhatToInstall) {
  set("WARPKILN_HIP_CLANG", path("clang"));
  EXPECT_THAT(runtime::missing_compiler(cdna3()), HasSubstr("WARPKILN_HIP_CLANG is \"" + path("clang")));
  set("WARPKILN_HIP_CLANG", "false");
  EXPECT_THAT([] { runtime::compile("", cdna3()); }, throws<DeviceError>("install clang 22 and lld 22"));
  set("WARPKILN_HIP_CLANG", "");
  set("PATH", path("nothing"));
  set("ROCM_PATH", path("nothing"));
  EXPECT_THAT(runtime::missing_compiler(cdna3()), HasSubstr("no HIP compiler: install clang 22 and lld 22"));
}

class Hip : public HipClang {
 protected:
  void SetUp() override {
    HipClang::SetUp();
    hip = use_stand_in<StandInHip>("WARPKILN_HIP_RUNTIME", STAND_IN_HIP);
    SKIP_IF_MISSING(hip == nullptr ? "the stand-in runtime was built without hip_runtime_api.h" : "");
  }

  /// In a new process, since a runtime that has started stays.
  static void expect_missing(const char* reason) {
    ::testing::FLAGS_gtest_death_test_style = "threadsafe";
    const auto report = [] {
      for (const runtime::DeviceStatus& device : runtime::list_devices()) {
        if (device.name.starts_with("hip") && !device.available) std::fputs(device.description.c_str(), stderr);
      }
    };
    EXPECT_EXIT((report(), _exit(0)), ::testing::ExitedWithCode(0), reason);
  }

  std::vector<std::string> new_calls() { return std::exchange(hip->calls, {}); }

  static int current_device() {
    int device = -1;
    runtime::hip::driver().get_device(&device);
    return device;
  }

  StandInHip* hip = nullptr;
  int stream = 0;  ///< Its address is the handle.
};

TEST_F(Hip, SaysThatThereIsNoRuntime) {
  set("WARPKILN_HIP_RUNTIME", path("libamdhip64.so"));
  expect_missing("no HIP runtime: .*No such file");
}

TEST_F(Hip, SaysThatThereIsNoGpu) {
  hip->count_result = 100;
  expect_missing("finds no GPU: it needs the amdgpu driver");
}

TEST_F(Hip, SaysThatTheRuntimeIsTooOld) {
  hip->version = 50731921;
  expect_missing("ROCm 6.0 or later, but is 5.7");
}

TEST_F(Hip, SaysThatThereIsNoCompiler) {
  set("WARPKILN_HIP_CLANG", path("clang"));
  EXPECT_THAT([] { make_hip_device(0); }, throws<DeviceError>("no HIP compiler"));
}

TEST_F(Hip, ListsGpusWithoutOpeningThem) {
  EXPECT_EQ(runtime::device_named("hip:1").description(), "Stand-in, 305 multiprocessors, gfx942 kernels");
  EXPECT_EQ(&runtime::device_named("hip"), &runtime::device_named("hip:0"));
  EXPECT_THAT([] { runtime::device_named("hip:2"); }, throws<DeviceError>("the last GPU is hip:1"));
  EXPECT_THAT(new_calls(), ElementsAre());
  hip->architecture = "gfx90a:xnack-";
  EXPECT_THAT([] { make_hip_device(0); }, throws<DeviceError>("gfx942 or gfx1250, but is a gfx90a"));
}

TEST_F(Hip, CopiesTimesAndFreesOnItsOwnDevice) {
  const auto device = make_hip_device(1);
  device->counters(&stream);
  EXPECT_THAT(new_calls(), ElementsAre("hipStreamCreateWithFlags on 1", "hipMalloc on 1", "hipMemsetD32Async on 1",
                                       "hipStreamSynchronize on 1"));
  runtime::Memory memory = device->allocate(5);
  std::string back(5, ' ');
  device->copy_to_device(memory.get(), "tiles", 5, &stream);
  device->copy_to_host(back.data(), memory.get(), 5, &stream);
  memory.reset();
  EXPECT_EQ(back, "tiles");
  EXPECT_THAT(new_calls(), ElementsAre("hipMalloc on 1", "hipMemcpyHtoDAsync on 1", "hipStreamSynchronize on 1",
                                       "hipMemcpyDtoHAsync on 1", "hipStreamSynchronize on 1", "hipFree on 1"));
  EXPECT_DOUBLE_EQ(device->time([] {}, &stream), 0.25);
  EXPECT_THAT([&] { device->allocate(std::size_t{1} << 40U); },
              throws<DeviceError>("bytes on hip:1: it failed (hipErrorOutOfMemory)"));
  EXPECT_EQ(current_device(), 0);
}

TEST_F(Hip, EachStreamAndEachCapturedLaunchHasItsOwnCounters) {
  const auto device = make_hip_device(0);
  hip->capturing = &stream;
  std::set<void*> sets{device->counters(&stream), device->counters(&stream)};
  hip->capturing = nullptr;
  for (int time = 0; time < 2; ++time) sets.insert({device->counters(&stream), device->counters(nullptr)});
  EXPECT_EQ(sets.size(), 4U);
}

TEST_F(Hip, CompilesEachTargetForTheRealArchitecture) {
  struct Case {
    std::string architecture, target;
    unsigned machine;  ///< From the table of processors in LLVM's guide to AMDGPU.
  };
  for (const Case& gpu :
       {Case{"gfx1100", "gfx1100", 0x41}, Case{"gfx1151", "gfx1100", 0x4A}, Case{"gfx1200", "gfx1201", 0x48},
        Case{"gfx942:sramecc+:xnack-", "gfx942", 0x4C}, Case{"gfx1250", "gfx1250", 0x49}}) {
    hip->architecture = gpu.architecture;
    const auto device = make_hip_device(0);
    marking_executable(*device, 1);
    EXPECT_EQ(device->target().name, gpu.target);
    EXPECT_EQ(hip->machine, gpu.machine);
  }
  marking_executable(*make_hip_device(1), 1);
  EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(5L, 1L));
  EXPECT_TRUE(runtime::inspect_cache().entries.at(0).source_path.ends_with(".hip"));
}

TEST_F(Hip, PassesArgumentsByValueEvenInACapture) {
  const auto device = make_hip_device(1);
  hip->capturing = &stream;
  hip->argument_bytes = {24, 4};
  const std::array<ir::Argument, 2> arguments{ir::TensorArgument{&stream, {6}, {-2}}, std::int64_t{0x64636261}};
  const runtime::Executable& executable = marking_executable(*device, 1);
  new_calls();
  executable.launch(3, arguments, &stream);
  executable.launch(0, arguments, &stream);
  EXPECT_THAT(new_calls(), ElementsAre("hipModuleLaunchKernel 3 x 256 on 1"));
  const std::array<std::int64_t, 3> tensor{reinterpret_cast<std::int64_t>(&stream), 6, -2};
  EXPECT_THAT(hip->arguments, ElementsAre(std::string(reinterpret_cast<const char*>(&tensor), sizeof tensor), "abcd"));
  hip->launch_result = 719;
  EXPECT_THAT([&] { executable.launch(3, arguments, &stream); }, throws<DeviceError>("could not launch the kernel"));
  EXPECT_EQ(current_device(), 0);
}

TEST_F(Hip, AWarmAttentionIsOneLaunchOnTheCallersStream) {
  alignas(16) std::array<std::array<std::uint16_t, 32>, 2> data{};
  const auto tensor = [&](int which) {
    return Tensor::dense(&data.at(which), DType::f16, {1, 1, 1, 32}, {Memory::hip, 1});
  };
  const auto call = [&](const std::string& device) {
    attention(tensor(0), tensor(0), tensor(0), tensor(1), {.device = device, .stream = &stream});
  };
  call("");
  new_calls();
  call("hip");
  EXPECT_THAT(new_calls(), ElementsAre(::testing::MatchesRegex("hipModuleLaunchKernel 1 x [0-9]+ on 1")));
  EXPECT_EQ(hip->stream, &stream);
  EXPECT_THAT([&] { call("cuda:1"); }, throws<ArgumentError>("where the tensors are, hip:1"));
}

TEST_F(Hip, ACapturedCallRefusesAHostTensorBeforeItSpoilsTheCapture) {
  alignas(16) std::array<std::array<std::uint16_t, 32>, 2> data{};
  const Tensor in = Tensor::dense(&data[0], DType::f16, {1, 1, 1, 32}, {Memory::hip, 1});
  const Tensor out = Tensor::dense(&data[1], DType::f16, {1, 1, 1, 32}, {Memory::hip, 1});
  const float slope = 1;
  runtime::device_named("hip:1").counters(nullptr);
  new_calls();
  hip->capturing = &stream;
  const AttentionOptions options{.alibi_slopes = Tensor::dense(&slope, DType::f32, {1}), .stream = &stream};
  EXPECT_THAT([&] { attention(in, in, in, out, options); },
              throws<ArgumentError>("all its tensors on hip:1, but one of type f32 and shape [1] is in host memory"));
  EXPECT_THAT(new_calls(), ElementsAre());
}

}  // namespace
}  // namespace warpkiln::testing
