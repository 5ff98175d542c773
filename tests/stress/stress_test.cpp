// The library as a server treats it: from many processes, threads and streams, for a long time, on a bad disk.
// Devices last as long as their process, so each test does its work in new ones.
#include <malloc.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <latch>
#include <map>
#include <set>

#include "api/attention/attention.h"
#include "reference/accuracy.h"
#include "runtime/cache.h"
#include "runtime/cache_slot.h"
#include "runtime/device_kinds.h"
#include "runtime/fixture.h"
#include "runtime/stand_in_hip.h"
#include "runtime/thread_pool.h"
#include "support/suite.h"
#include "warpkiln/warpkiln.h"

namespace {
std::string full_folder;  ///< Files under it have room for only a few bytes.
}

// NOLINTBEGIN(readability-identifier-naming): the linker's names.
extern "C" ssize_t __real_write(int descriptor, const void* bytes, std::size_t count);

extern "C" ssize_t __wrap_write(int descriptor, const void* bytes, std::size_t count) {
  std::error_code ignored;
  const std::string file = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  if (full_folder.empty() || !file.starts_with(full_folder)) return __real_write(descriptor, bytes, count);
  if (lseek(descriptor, 0, SEEK_CUR) == 0) return __real_write(descriptor, bytes, std::min<std::size_t>(count, 10));
  errno = ENOSPC;
  return -1;
}
// NOLINTEND(readability-identifier-naming)

namespace warpkiln::testing {
namespace {

constexpr int processes = 8;
constexpr int threads = 4;

/// One step of decoding in f32, through the C interface.
class Step {
 public:
  static constexpr int most_keys = 40;

  explicit Step(int dim) : dim_(dim), in_(most_keys * heads * dim), out_(heads * dim) {
    for (std::size_t index = 0; index < in_.size(); ++index) in_[index] = std::sin(static_cast<float>(index * index));
  }

  wk_status run(int keys, const char* device = "cpu") {
    const wk_tensor q = rows(in_, 1), cache = rows(in_, keys), out = rows(out_, 1);
    const wk_attention_options options{.size = sizeof options, .device = device};
    return wk_attention(&q, &cache, &cache, &out, &options);
  }

  bool is_right(int keys = most_keys, const char* device = "cpu") {
    std::fill(out_.begin(), out_.end(), NAN);
    EXPECT_EQ(run(keys, device), WK_OK) << wk_last_error();
    const auto view = [&](const std::vector<float>& data, int length) {
      return Tensor::dense(data.data(), DType::f32, {1, length, heads, dim_});
    };
    return reference::check_attention(view(in_, 1), view(in_, keys), view(in_, keys), view(out_, 1), {}).within_bounds;
  }

 private:
  static constexpr int heads = 2;

  [[nodiscard]] wk_tensor rows(const std::vector<float>& data, int length) const {
    return wk_dense(data.data(), WK_F32, 4, std::array<std::int64_t, 4>{1, length, heads, dim_}.data());
  }

  int dim_;
  std::vector<float> in_, out_;
};

class Stress : public RuntimeTest {
 protected:
  /// Its exit status says whether its expectations held.
  static pid_t start(const std::function<void()>& work) {
    std::fflush(stdout);
    return start_child([&] {
      work();
      std::fflush(stdout);
      return HasFailure() ? 1 : 0;
    });
  }

  static void in_processes(int count, const std::function<void()>& work) {
    std::vector<pid_t> children(count);
    for (pid_t& child : children) child = start(work);
    for (const pid_t child : children) EXPECT_EQ(exit_status(child), 0);
  }

  /// Threads race for small kernels, which are quick to compile, each starting at another.
  static void mark_in_threads(int variants) {
    const auto device = runtime::make_cpu_device();
    in_threads(threads, [&](int thread) {
      for (int turn = 0; turn < variants; ++turn) EXPECT_TRUE(marks_correctly(*device, (thread + turn) % variants));
    });
  }

  static std::vector<std::string> cached_files() { return list_folder(runtime::cache_folder()); }
};

TEST_F(Stress, AFullDiskLeavesWhatWasCachedAndNothingElse) {
  in_processes(1, [] { mark_in_threads(1); });
  const std::vector<std::string> before = cached_files();
  in_processes(3, [&] {
    full_folder = std::filesystem::canonical(path("cache"));
    mark_in_threads(2);
    EXPECT_EQ(std::tuple(disk_hits(), compiles(), runtime::statistics().failed_writes), std::tuple(1L, 1L, 1L));
  });
  EXPECT_EQ(cached_files(), before);
}

TEST_F(Stress, AFullTemporaryFolderIsDoneWithoutUnlessTheCacheIsFullToo) {
  ASSERT_TRUE(make_folder(path("temporary")));
  set("TMPDIR", path("temporary"));
  in_processes(1, [&] {
    const auto device = runtime::make_cpu_device();
    full_folder = std::filesystem::canonical(path(""));
    EXPECT_THAT([&] { marks_correctly(*device, 1); }, throws<DeviceError>("No space left on device"));
    full_folder += "/temporary";
    EXPECT_TRUE(marks_correctly(*device, 1));
  });
  EXPECT_THAT(list_folder(path("temporary")), ::testing::IsEmpty());
  EXPECT_EQ(cached_files().size(), 2U);
}

TEST_F(Stress, CachedKernelsRunWhereNothingCanBeWritten) {
  set("TMPDIR", path(""));
  in_processes(1, [] { mark_in_threads(2); });
  in_processes(1, [&] {
    full_folder = std::filesystem::canonical(path(""));
    mark_in_threads(2);
    EXPECT_EQ(disk_hits(), 2);
  });
}

TEST_F(Stress, AReadOnlyCacheServesManyWhoHaveNoCompiler) {
  in_processes(1, [] { mark_in_threads(2); });
  const std::vector<std::string> before = cached_files();
  const auto allow = [&](mode_t mode) {
    chmod(path("").c_str(), mode);
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path(""))) chmod(entry.path().c_str(), mode);
  };
  allow(0555);
  set("WARPKILN_CXX", path("nothing"));
  set("TMPDIR", "/tmp");
  in_processes(processes, [&] {
    ASSERT_TRUE(geteuid() != 0 || setuid(65534) == 0);  // Root may write anywhere.
    mark_in_threads(2);
    EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(0L, 2L));
  });
  allow(S_IRWXU);
  EXPECT_EQ(cached_files(), before);
}

TEST_F(Stress, ACacheAtItsLimitGivesWholeEntriesOrNone) {
  set("WARPKILN_CACHE_MEGABYTES", "1");
  in_processes(processes, [] {
    in_threads(threads, [](int thread) {
      for (int turn = 0; turn < 12; ++turn) {
        const std::string contents(200'000, static_cast<char>('a' + (getpid() + thread + turn) % 9));
        const runtime::CacheSlot slot("entry", contents.substr(0, 1));
        const std::optional<std::string> found = slot.read();
        EXPECT_TRUE(!found || found == contents);
        if (!found) slot.write(contents, "source", ".cpp");
      }
    });
  });
  EXPECT_LE(runtime::inspect_cache().bytes, 1'000'000);
}

/// These compile whole kernels.
class StressKernels : public Stress {
 protected:
  StandInHip* use_hip() { return use_stand_in<StandInHip>("WARPKILN_HIP_RUNTIME", STAND_IN_HIP); }

  std::string missing_for_hip() {
    return use_hip() == nullptr ? "the stand-in runtime was built without hip_runtime_api.h"
                                : runtime::missing_compiler(target::named("gfx942"));
  }

  /// The heap's bytes in use, the pages of the address space and the open files.
  static std::array<std::size_t, 3> footprint() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const std::size_t files = list_folder("/proc/self/fd").size();
    const struct mallinfo2 heap = mallinfo2();
    return {heap.uordblks + heap.hblkhd, pages, files};
  }

  static void expect_flat_memory(const std::function<void(int)>& call) {
    for (int index = 0; index < 1000; ++index) call(index);
    footprint();  // Its own first use of the heap must not count.
    const auto before = footprint();
    for (int index = 0; index < 100'000; ++index) call(index);
    EXPECT_EQ(footprint(), before);
  }
};

TEST_F(StressKernels, EightProcessesOfFourThreadsOnAColdCacheOutliveOneKilledWhileCompiling) {
  const int variants = test::is_full_run() ? threads : 1;
  set("TMPDIR", path(""));
  wrap_compiler("[ -z \"$STALL\" ] || { touch \"$STALL\"; exec sleep 120; }\necho >> " + path("runs"));
  const auto decode = [&] {
    in_threads(threads, [&](int thread) {
      for (int turn = 0; turn < variants; ++turn) EXPECT_TRUE(Step(16 * (1 + (thread + turn) % variants)).is_right());
    });
  };
  const pid_t victim = start([&] {
    setsid();
    set("STALL", path("stalled"));
    decode();
  });
  wait_for_file(path("stalled"));
  std::array<pid_t, processes - 1> others{};
  for (pid_t& other : others) other = start(decode);
  usleep(200'000);  // By now they most likely wait for its lock, but they must do right in either case.
  kill(victim, SIGKILL);
  for (const pid_t other : others) EXPECT_EQ(exit_status(other), 0);
  kill(-victim, SIGKILL);
  EXPECT_EQ(exit_status(victim), -1);

  const std::size_t kernels = runtime::inspect_cache().entries.size();
  EXPECT_GE(kernels, static_cast<std::size_t>(variants));
  EXPECT_EQ(read_file(path("runs")), std::string(kernels, '\n')) << "each is compiled once";
  EXPECT_EQ(cached_files().size(), 2 * kernels) << "no lock or draft is left";
}

TEST_F(StressKernels, ThreadsKeepTheirOwnResultsAndErrors) {
  in_processes(1, [] {
    in_threads(threads, [](int thread) {
      Step step(16);
      for (int turn = 0; turn < 50; ++turn) {
        const std::string device = "thread " + std::to_string(thread);
        EXPECT_EQ(step.run(1, device.c_str()), WK_ARGUMENT_ERROR);
        EXPECT_TRUE(step.is_right(1 + (thread * 7 + turn) % Step::most_keys, turn == 0 ? "sim:sm_80" : "cpu"));
        EXPECT_THAT(wk_last_error(), ::testing::HasSubstr(device));
      }
    });
  });
}

TEST_F(StressKernels, AHundredThousandCallsOnTheCpuTakeNoMemory) {
  set("WARPKILN_THREADS", "2");
  in_processes(1, [] {
    // The pool's thread takes its memory at its first kernel, which it might otherwise meet at any time.
    std::latch both(2);
    runtime::parallel_for(2, 2, [&](int) {
      both.arrive_and_wait();
      EXPECT_TRUE(Step(16).is_right());
    });
    Step step(16);
    expect_flat_memory([&](int index) {
      const bool mistaken = index % 100 == 0;
      ASSERT_EQ(step.run(mistaken ? -1 : 1 + index % Step::most_keys), mistaken ? WK_ARGUMENT_ERROR : WK_OK);
    });
    EXPECT_TRUE(step.is_right());
  });
}

/// A step of decoding from pages on the stand-in GPU. Its keys are split, so it needs scratch memory.
struct GpuStep {
  void attend(void* stream) const { attention(rows(0, 1), rows(1, 512), rows(1, 512), rows(2, 1), options(stream)); }

  void append_and_attend(void* stream) const {
    append_to_cache(rows(1, 512), rows(0, 1),
                    {.kv_lengths = integers({1}), .page_table = integers({1, 8}), .stream = stream});
    attend(stream);
  }

  [[nodiscard]] api::AttentionPlan plan() const {
    return {runtime::device_named("hip"), rows(0, 1), rows(1, 512), rows(1, 512), rows(2, 1), options(nullptr)};
  }

  [[nodiscard]] Tensor rows(int which, int length) const {
    return Tensor::dense(&data.at(which), DType::f16, {1, length, 1, 32}, {Memory::hip});
  }

  [[nodiscard]] Tensor integers(std::initializer_list<std::int64_t> shape) const {
    return Tensor::dense(&data[3], DType::i32, shape, {Memory::hip});
  }

  [[nodiscard]] AttentionOptions options(void* stream) const {
    return {.kv_lengths = integers({1}),
            .page_table = integers({1, 8}),
            .splits = 2,
            .workspace = workspace,
            .stream = stream};
  }

  alignas(16) std::array<std::array<std::uint16_t, 512 * 32>, 4> data{};
  std::optional<Tensor> workspace{};
};

TEST_F(StressKernels, TwoStreamsAtOnceShareNoMemory) {
  SKIP_IF_MISSING(missing_for_hip());
  in_processes(1, [&] {
    StandInHip* const hip = use_hip();
    std::array<GpuStep, 2> calls;  // The address of each is its stream.
    const api::AttentionPlan plan = calls[0].plan();
    const ir::Kernel kernel = kernels::attention_kernel(plan.problem(), plan.schedule());
    std::map<void*, std::set<void*>> streams_at;
    hip->on_launch = [&](void* stream, void** arguments) {
      for (const ir::Value argument : kernel.body.arguments) {
        void* const* const words = static_cast<void* const*>(*arguments++);
        if (kernel.type(argument).kind == ir::Kind::tensor && *words != nullptr) streams_at[*words].insert(stream);
      }
    };
    std::latch together(threads);
    in_threads(threads, [&](int thread) {
      together.arrive_and_wait();
      for (int turn = 0; turn < 500; ++turn) calls[thread % 2].attend(&calls[thread % 2]);
    });
    // Each stream has four arrays of its own, and the counters and scratch memory that it is lent.
    EXPECT_GE(streams_at.size(), 2U * 6);
    for (const auto& [address, streams] : streams_at) EXPECT_EQ(streams.size(), 1U) << address;
  });
}

TEST_F(StressKernels, AHundredThousandCallsOnAGpuAreOnlyLaunches) {
  SKIP_IF_MISSING(missing_for_hip());
  in_processes(1, [&] {
    StandInHip* const hip = use_hip();
    std::array<GpuStep, 2> calls;
    const auto both = [&] {
      for (GpuStep& call : calls) call.append_and_attend(&call);
    };
    EXPECT_EQ(warm_up(both), 3);
    expect_flat_memory([&](int index) {
      hip->calls.clear();
      calls[index % 2].append_and_attend(&calls[index % 2]);
      ASSERT_EQ(hip->calls.size(), 3U);
      for (const std::string& call : hip->calls) ASSERT_TRUE(call.starts_with("hipModuleLaunchKernel")) << call;
    });

    // With a workspace, not even a new stream or a capture asks for anything but launches.
    std::vector<std::uint8_t> room(calls[0].plan().workspace_bytes());
    calls[0].workspace = Tensor::dense(room.data(), DType::u8, {std::ssize(room)}, {Memory::hip});
    hip->calls.clear();
    calls[0].append_and_attend(&room);
    hip->capturing = &room;
    calls[0].append_and_attend(&room);
    EXPECT_THAT(hip->calls, ::testing::Each(::testing::StartsWith("hipModuleLaunchKernel")));
  });
}

}  // namespace
}  // namespace warpkiln::testing
