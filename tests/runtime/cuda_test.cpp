#include <cstring>
#include <new>
#include <set>

#include "runtime/cuda_executable.h"
#include "runtime/device_kinds.h"
#include "runtime/fixture.h"
#include "runtime/nvrtc_search.h"
#include "runtime/stand_in_cuda.h"

namespace {
thread_local int heap_allocations = 0;
}

// Not inlined, or the compiler would see `free` meet `new`.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++heap_allocations;
  if (void* memory = std::malloc(bytes + 1)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++heap_allocations;
  return std::malloc(bytes + 1);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace warpkiln::testing {
namespace {

using runtime::make_cuda_device;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const target::Target& hopper() { return target::named("sm_90a"); }

class Nvrtc : public RuntimeTest {
 protected:
  void SetUp() override {
    if (const std::string reason = runtime::missing_compiler(hopper()); !reason.empty()) GTEST_SKIP() << reason;
  }
};

TEST_F(Nvrtc, GivesACubinAndTheReportOfPtxasEveryTime) {
  for (int time = 0; time < 2; ++time) {
    const runtime::Binary binary = runtime::compile(marking_kernel(1), hopper());
    EXPECT_TRUE(binary.bytes.starts_with("\177ELF"));
    EXPECT_THAT(binary.log, HasSubstr("'mark' for 'sm_90a'"));
    EXPECT_THAT(binary.log, HasSubstr("0 bytes spill stores"));
  }
  EXPECT_EQ(compiles(), 0);
}

TEST_F(Nvrtc, ReportsItsLog) {
  EXPECT_THAT([] { runtime::compile("int x = nonsense;", hopper()); },
              throws<DeviceError>("\"nonsense\" is undefined"));
}

TEST_F(Nvrtc, IsFoundWhereTheUserSaysAndSuitsTheDriver) {
  ASSERT_TRUE(make_folder(path("lib")));
  ASSERT_TRUE(publish_file(path("lib/libnvrtc.so.12"), "") && publish_file(path("lib/libnvrtc.so.13"), ""));
  set("WARPKILN_NVRTC", "");
  set("LD_LIBRARY_PATH", path("nothing") + ":" + path("lib"));
  EXPECT_EQ(runtime::nvrtc_path(13), path("lib/libnvrtc.so.13"));
  EXPECT_EQ(runtime::nvrtc_path(12), path("lib/libnvrtc.so.12"));
  set("LD_LIBRARY_PATH", "");
  set("WARPKILN_NVRTC", path("lib"));
  EXPECT_EQ(runtime::nvrtc_path(14), path("lib/libnvrtc.so.13"));
  set("WARPKILN_NVRTC", path("lib/libnvrtc.so.12"));
  EXPECT_EQ(runtime::nvrtc_path(13), path("lib/libnvrtc.so.12"));
  EXPECT_THAT([] { runtime::compile("", hopper()); }, throws<DeviceError>("libnvrtc.so.12"));
  set("WARPKILN_NVRTC", path("nothing"));
  EXPECT_THAT(runtime::missing_compiler(hopper()), HasSubstr("WARPKILN_NVRTC"));
}

class Cuda : public Nvrtc {
 protected:
  void SetUp() override {
    Nvrtc::SetUp();
    driver = use_stand_in<StandIn>("WARPKILN_CUDA_DRIVER", STAND_IN_CUDA);
    if (driver == nullptr) GTEST_SKIP() << "the stand-in driver was built without cuda.h";
    set("WARPKILN_CUDA_TARGET", "");
  }

  /// In a new process, since a driver that has started stays.
  static void expect_missing(const char* reason) {
    ::testing::FLAGS_gtest_death_test_style = "threadsafe";
    const auto report = [] {
      const runtime::DeviceStatus cuda = runtime::list_devices().at(1);
      std::fputs(cuda.description.c_str(), stderr);
      return cuda.name == "cuda" && !cuda.available && runtime::best_device().name() == "cpu" ? 0 : 1;
    };
    EXPECT_EXIT(_exit(report()), ::testing::ExitedWithCode(0), reason);
  }

  template <typename Value>
  [[nodiscard]] Value argument(int index) const {
    Value value;
    std::memcpy(&value, driver->launch.arguments.at(index).data(), sizeof value);
    return value;
  }

  /// Takes an i32, a bf16 tensor of rank 4 and an f32, and maps the tensor.
  static std::unique_ptr<const runtime::Executable> mapping_executable(int swizzle_bytes) {
    ir::Kernel kernel{.name = "map",
                      .level = ir::Level::lane,
                      .attributes = {{"threads", std::int64_t{384}}, {"shared_bytes", std::int64_t{200000}}}};
    const ir::Type tensor{ir::Kind::tensor, DType::bf16, ir::Shape(4, ir::any_size)};
    kernel.body.arguments = {kernel.make_value(ir::scalar_type(DType::i32)), kernel.make_value(tensor),
                             kernel.make_value(ir::scalar_type(DType::f32))};
    ir::Builder(kernel, kernel.body)
        .value(ir::Opcode::tensor_map, tensor.with(ir::Kind::tensor_map), {kernel.body.arguments[1]},
               {{"box", ir::Integers{80, 16}}, {"swizzle_bytes", std::int64_t{swizzle_bytes}}});
    static const std::string cubin = runtime::compile("extern \"C\" __global__ void map() {}", hopper()).bytes;
    return runtime::cuda::load_executable(first_gpu(), {runtime::signature_of(kernel), cubin}, kernel.name);
  }

  static runtime::gpu::Gpu first_gpu() {
    runtime::gpu::Gpu gpu{&runtime::cuda::driver()};
    gpu.driver->open(&gpu.context, 0);
    return gpu;
  }

  StandInMap launch_with_map(const ir::TensorArgument& tensor, int swizzle_bytes = 128) {
    driver->argument_bytes = {4, 72, 4, 128};
    const std::array<ir::Argument, 3> arguments{std::int64_t{-7}, tensor, 0.3};
    mapping_executable(swizzle_bytes)->launch(132, arguments, &stream);
    return argument<StandInMap>(3);
  }

  StandIn* driver = nullptr;
  StandInStream stream{.id = 10};
  alignas(16) std::array<std::byte, 32> data{};
};

TEST_F(Cuda, SaysThatThereIsNoDriver) {
  set("WARPKILN_CUDA_DRIVER", path("libcuda.so.1"));
  expect_missing("no NVIDIA driver: .*No such file");
}

TEST_F(Cuda, SaysThatTheDriverIsAStub) {
  driver->start_result = 34;
  expect_missing("stub");
}

TEST_F(Cuda, SaysThatThereIsNoGpu) {
  driver->start_result = 100;
  expect_missing("finds no GPU");
}

TEST_F(Cuda, SaysThatTheDriverIsTooOld) {
  driver->version = 11080;
  expect_missing("must support CUDA 12.0, but stops at 11.8");
}

TEST_F(Cuda, ListsGpusWithoutOpeningThem) {
  std::vector<std::string> available;
  for (const runtime::DeviceStatus& device : runtime::list_devices()) {
    if (device.available) available.push_back(device.name);
  }
  EXPECT_THAT(available, ::testing::IsSupersetOf({"cpu", "cuda:0", "cuda:1", "sim:sm_90a", "sim:sm_80"}));
  EXPECT_EQ(driver->retains, 0);
  EXPECT_EQ(&runtime::device_named("cuda"), &runtime::device_named("cuda:0"));
  EXPECT_EQ(runtime::best_device().name(), "cuda:0");
  EXPECT_EQ(runtime::best_device().cores(), 132);
  EXPECT_THAT([] { runtime::device_named("cuda:2"); }, throws<DeviceError>("the last GPU is cuda:1"));
}

TEST_F(Cuda, CompilesEachTargetForTheRealArchitecture) {
  struct Case {
    int major, minor;
    std::string forced, target, architecture;
  };
  for (const Case& gpu : {Case{9, 0, "", "sm_90a", "sm_90a"}, Case{9, 0, "sm_80", "sm_80", "sm_90"},
                          Case{8, 0, "", "sm_80", "sm_80"}, Case{8, 9, "", "sm_86", "sm_89"}}) {
    driver->major = gpu.major;
    driver->minor = gpu.minor;
    set("WARPKILN_CUDA_TARGET", gpu.forced);
    const auto device = make_cuda_device(0);
    marking_executable(*device, 1);
    EXPECT_EQ(device->target().name, gpu.target);
    EXPECT_EQ(driver->architecture.data(), gpu.architecture);
  }
  EXPECT_EQ(compiles(), 4);
}

TEST_F(Cuda, RefusesATargetThatTheGpuCannotRun) {
  driver->major = 8;
  driver->minor = 9;
  driver->most_shared_bytes = 101376;
  for (const char* target : {"sm_90a", "sm_80", "cpu", "fast"}) {
    set("WARPKILN_CUDA_TARGET", target);
    EXPECT_THAT([] { make_cuda_device(0); }, throws<ArgumentError>("must be one of sm_86 on this GPU"));
  }
  driver->major = 7;
  EXPECT_THAT([] { make_cuda_device(0); }, throws<DeviceError>("8.0 or more, but is 7.9"));
}

TEST_F(Cuda, PassesArgumentsByValueAndThenTheMaps) {
  const StandInMap map = launch_with_map({data.data(), {2, 3, 500, 64}, {96000, 64, 192, 1}});
  EXPECT_EQ(argument<std::int32_t>(0), -7);
  using Words = std::array<std::int64_t, 9>;
  EXPECT_THAT(argument<Words>(1),
              ElementsAre(reinterpret_cast<std::int64_t>(data.data()), 2, 3, 500, 64, 96000, 64, 192, 1));
  EXPECT_EQ(argument<float>(2), 0.3F);
  EXPECT_EQ(map.address, data.data());
  EXPECT_THAT(map.sizes, ElementsAre(64, 500, 3, 2));
  EXPECT_THAT(map.strides, ElementsAre(384, 128, 192000));
  EXPECT_THAT(map.box, ElementsAre(16, 80, 1, 1));
  EXPECT_TRUE(map.is_bf16 && map.promotes_128_bytes);
  const StandInLaunch& launch = driver->launch;
  EXPECT_EQ(std::tuple(launch.blocks, launch.threads, launch.shared_bytes), std::tuple(132U, 384U, 200000U));
  EXPECT_EQ(launch.stream, &stream);
}

TEST_F(Cuda, MapsEachSwizzleAndAxesOfOneElementWithAnyStride) {
  for (const int swizzle : {0, 32, 64, 128}) {
    const StandInMap map = launch_with_map({data.data(), {1, 1, 1, 64}, {-1, 0, 3, 1}}, swizzle);
    EXPECT_THAT(map.strides, ElementsAre(128, 128, 128));
    EXPECT_EQ(map.swizzle_bytes, static_cast<unsigned>(swizzle));
  }
}

TEST_F(Cuda, GivesAnEmptyTensorAMapOfZeros) {
  launch_with_map({nullptr, {2, 3, 0, 64}, {0, 0, 64, 1}});
  EXPECT_THAT(driver->launch.arguments[3], ::testing::Each(std::byte{0}));
}

TEST_F(Cuda, ReportsWhatTheDriverRefusesAndLeavesNoContext) {
  EXPECT_THAT([&] { launch_with_map({data.data(), {1, 1, 2, 64}, {1, 1, 65, 1}}); }, throws<DeviceError>("2:65 64:1"));
  driver->launch_result = 700;
  EXPECT_THAT([&] { launch_with_map({}); }, throws<DeviceError>("could not launch the kernel: it failed (ERROR_700)"));
  EXPECT_EQ(driver->pushes, driver->pops);
}

TEST_F(Cuda, LetsOnlyAKernelThatWaitsForItselfStartEarly) {
  const auto device = make_cuda_device(0);
  const std::array<ir::Argument, 2> arguments{ir::TensorArgument{}, std::int64_t{1}};
  for (const int early : {1, 0}) {
    ir::Kernel kernel = marking_kernel(1);
    kernel.attributes.set("early_start", early);
    device->executable(runtime::Key("early", early), [&] { return kernel; }).launch(3, arguments, &stream);
    const StandInLaunch& launch = driver->launch;
    EXPECT_EQ(std::tuple(launch.blocks, launch.threads, launch.starts_early), std::tuple(3U, 128U, early == 1));
    EXPECT_EQ(launch.stream, &stream);
  }
}

TEST_F(Cuda, RunsOnItsOwnDeviceFromAnyThreadAndSharesTheDiskCache) {
  const auto first = make_cuda_device(0);
  const auto second = make_cuda_device(1);
  marking_executable(*first, 1);
  const std::array<ir::Argument, 2> arguments{ir::TensorArgument{}, std::int64_t{1}};
  in_threads(1, [&](int) {
    const runtime::gpu::ContextScope other(first_gpu());
    marking_executable(*second, 1).launch(3, arguments, &stream);
  });
  EXPECT_EQ(driver->launch.device, 1);
  EXPECT_EQ(driver->launch.threads, 128U);
  EXPECT_EQ(driver->pushes, driver->pops);
  EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(1L, 1L));
}

TEST_F(Cuda, AWarmCallNeitherAllocatesNorPushesNorWaits) {
  const runtime::gpu::ContextScope current(first_gpu());
  const std::array<ir::Argument, 2> arguments{ir::TensorArgument{}, std::int64_t{1}};
  const auto call = [&] {
    runtime::Device& device = runtime::device_named("cuda:0");
    device.counters(&stream);
    marking_executable(device, 1).launch(1, arguments, &stream);
    return std::tuple(heap_allocations, driver->allocations.load(), driver->pushes.load());
  };
  const auto warm = call();
  EXPECT_EQ(call(), warm);
  EXPECT_EQ(stream.synchronizations, 0);
}

TEST_F(Cuda, EachStreamHasItsOwnCounters) {
  const auto device = make_cuda_device(0);
  StandInStream other{.id = 11};
  auto* const per_thread = reinterpret_cast<runtime::Stream>(runtime::gpu::per_thread_stream);
  std::set<void*> sets;
  for (int time = 0; time < 2; ++time) {
    for (const runtime::Stream each : std::array<runtime::Stream, 4>{nullptr, &stream, &other, per_thread}) {
      sets.insert(device->counters(each));
    }
  }
  EXPECT_EQ(sets.size(), 4U);
  // One thread after another, and a new stream at an old one's address: the earlier work may still be running.
  for (int time = 0; time < 2; ++time) in_threads(1, [&](int) { sets.insert(device->counters(per_thread)); });
  other.id = 12;
  sets.insert(device->counters(&other));
  EXPECT_EQ(sets.size(), 7U);
}

TEST_F(Cuda, EachStreamAndEachGraphHasItsOwnScratch) {
  const auto device = make_cuda_device(0);
  const auto scratch = [&](std::size_t bytes, runtime::Stream on) {
    void* lent = nullptr;
    device->with_scratch(bytes, on, [&](void* memory) { lent = std::memset(memory, 0, bytes); });
    return lent;
  };
  void* const first = scratch(100, &stream);
  EXPECT_EQ(scratch(200, &stream), first);
  std::set<void*> pieces{first, scratch(100, nullptr), scratch(1 << 20, &stream)};
  stream.capturing = driver->capturing = true;
  StandInStream branch{.id = 11, .capturing = true};
  for (int layer = 0; layer < 3; ++layer) pieces.insert({scratch(100, &stream), scratch(100, &branch)});
  EXPECT_EQ(pieces.size(), 5U);
  ++stream.capture_id;
  pieces.insert(scratch(100, &stream));
  stream.capturing = driver->capturing = false;
  EXPECT_EQ(pieces.size(), 6U);
  EXPECT_EQ(stream.synchronizations, 0);

  std::atomic<int> holders = 0;
  in_threads(4, [&](int) {
    device->with_scratch(100, &stream, [&](void*) {
      EXPECT_EQ(++holders, 1);
      std::this_thread::yield();
      --holders;
    });
  });
}

TEST_F(Cuda, EachCapturedLaunchHasItsOwnCountersEvenAsTheFirstCall) {
  const auto device = make_cuda_device(0);
  stream.capturing = driver->capturing = true;
  marking_executable(*device, 1);
  std::set<void*> sets;
  constexpr std::array<std::int32_t, runtime::counter_count> zeros{};
  for (int launch = 0; launch < 70000; ++launch) {
    void* counters = device->counters(&stream);
    ASSERT_EQ(std::memcmp(counters, zeros.data(), sizeof zeros), 0);
    std::memset(counters, 1, sizeof zeros);
    sets.insert(counters);
  }
  EXPECT_EQ(driver->allocations, 3);
  EXPECT_THAT([&] { device->allocate(1); }, throws<DeviceError>("ERROR_900")) << "the capture mode was not put back";
  stream.capturing = driver->capturing = false;
  EXPECT_FALSE(sets.contains(device->counters(&stream)));
  EXPECT_EQ(stream.synchronizations, 0);
}

TEST_F(Cuda, CopiesTimesAndFrees) {
  const auto device = make_cuda_device(1);
  runtime::Memory memory = device->allocate(5);
  std::string back(5, ' ');
  device->copy_to_device(memory.get(), "tiles", 5, &stream);
  device->copy_to_host(back.data(), memory.get(), 5, &stream);
  EXPECT_EQ(back, "tiles");
  EXPECT_EQ(stream.synchronizations, 2);
  EXPECT_DOUBLE_EQ(device->time([] {}, &stream), 0.25);
  EXPECT_EQ(device->allocate(0), nullptr);
  EXPECT_THAT([&] { device->allocate(std::size_t{1} << 40U); }, throws<DeviceError>("bytes on cuda:1"));
  in_threads(1, [&](int) { memory.reset(); });
  EXPECT_EQ(std::tuple(driver->frees.load(), driver->events.load(), driver->pops.load()),
            std::tuple(1, 0, driver->pushes.load()));
}

}  // namespace
}  // namespace warpkiln::testing
