// The devices that use host memory, the threads, and both caches.
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <cfenv>
#include <csignal>
#include <filesystem>
#include <latch>

#include "runtime/cache.h"
#include "runtime/cache_slot.h"
#include "runtime/device_kinds.h"
#include "runtime/fixture.h"
#include "runtime/thread_pool.h"

namespace warpkiln::testing {
namespace {

using runtime::CacheSlot;
using runtime::Key;
using runtime::make_cpu_device;
using runtime::parallel_for;
using ::testing::HasSubstr;

TEST(DeviceNames, RefusesOtherNames) {
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda0", "cuda:99999999999", "sim:cpu", "sim:"}) {
    EXPECT_THAT([&] { runtime::device_named(name); },
                throws<ArgumentError>("must be one of cpu, cuda, cuda:N, hip, hip:N, "));
  }
}

TEST(OnceTable, MakesEachValueOnceAndDifferentOnesInParallel) {
  runtime::OnceTable<int> table;
  std::latch both_are_being_made(2);
  std::atomic<int> made{0};
  in_threads(8, [&](int thread) {
    const int value = table.get(Key("test", thread % 2), [&] {
      ++made;
      both_are_being_made.arrive_and_wait();
      return std::make_unique<int>(thread % 2);
    });
    EXPECT_EQ(value, thread % 2);
  });
  EXPECT_EQ(made, 2);
}

TEST(OnceTable, TellsKeysApartAndForgetsFailures) {
  runtime::OnceTable<int> table;
  const auto get = [&](const Key& key, int value) {
    return table.get(key, [&] { return std::make_unique<int>(value); });
  };
  EXPECT_THROW(table.get(Key("a", 0), []() -> std::unique_ptr<int> { throw DeviceError("no"); }), DeviceError);
  for (int value = 0; value < 2000; ++value) ASSERT_EQ(get(Key("a", value), value), value);
  for (int value = 0; value < 2000; ++value) ASSERT_EQ(get(Key("a", value), -1), value);
  EXPECT_EQ(get(Key("b", 0), -2), -2);
  EXPECT_EQ(get(Key("a", 0, 0), -3), -3);
}

TEST(OnceTable, AForksChildDoesNotWaitForItsParentsThread) {
  runtime::OnceTable<int> table;
  std::latch started(1);
  std::latch forked(1);
  const std::jthread maker([&] {
    table.get(Key("slow"), [&] {
      started.count_down();
      forked.wait();
      return std::make_unique<int>(1);
    });
  });
  started.wait();
  EXPECT_EQ(exit_status(start_child([&] { return table.get(Key("slow"), [] { return std::make_unique<int>(2); }); })),
            2);
  forked.count_down();
}

TEST(ThreadPool, RunsEachTaskOnceForOverlappingCallers) {
  in_threads(4, [](int caller) {
    for (int count = 0; count < 200; ++count) {
      std::vector<int> runs(count);
      parallel_for(count, 1 + (caller + count) % 5, [&](int index) { ++runs[index]; });
      ASSERT_EQ(runs, std::vector(count, 1));
    }
  });
}

TEST(ThreadPool, UsesAllItsThreadsBeforeAndAfterAFork) {
  const auto meet = [] {
    std::latch all(3);
    parallel_for(3, 3, [&](int) { all.arrive_and_wait(); });
    return 0;
  };
  meet();
  usleep(2000);  // Now the workers sleep.
  meet();
  EXPECT_EQ(exit_status(start_child(meet)), 0);
}

TEST(ThreadPool, WorkersRoundAsTheCallerDoes) {
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::latch all(2);
    std::fesetround(mode);
    parallel_for(2, 2, [&](int) {
      all.arrive_and_wait();
      EXPECT_EQ(std::fegetround(), mode);
    });
  }
}

TEST(ThreadPool, PassesOnAnException) {
  EXPECT_THAT([] { parallel_for(100, 4, [](int) { throw DeviceError("full"); }); }, throws<DeviceError>("full"));
}

class Host : public RuntimeTest {
 protected:
  static std::string only_binary() {
    const runtime::CacheContents cache = runtime::inspect_cache();
    EXPECT_EQ(cache.entries.size(), 1U);
    return cache.folder + "/" + cache.entries.at(0).name + ".bin";
  }

  /// With an empty memory cache, as in a new process.
  static bool fresh_device_is_right(int constant = 1) { return marks_correctly(*make_cpu_device(), constant); }
};

TEST_F(Host, ThreadCountComesFromTheEnvironment) {
  set("WARPKILN_THREADS", "7");
  EXPECT_EQ(make_cpu_device()->cores(), 7);
  for (const char* bad : {"0", "-1", "2x", "many"}) {
    set("WARPKILN_THREADS", bad);
    EXPECT_THAT(make_cpu_device, throws<ArgumentError>("WARPKILN_THREADS must be a whole number"));
  }
}

TEST_F(Host, SimulatedDevicesRunKernels) {
  for (const char* name : {"sm_90a", "sm_80"}) {
    const auto device = runtime::make_simulated_device(target::named(name));
    EXPECT_TRUE(marks_correctly(*device, 1) && marks_correctly(*device, 1));
  }
  EXPECT_EQ(compiles(), 2);
}

TEST_F(Host, ThreadsHaveTheirOwnCountersWhichStartAtZero) {
  runtime::Device& device = runtime::device_named("cpu");
  auto* mine = static_cast<std::int32_t*>(device.counters(nullptr));
  mine[runtime::counter_count - 1] = 5;
  in_threads(1, [&](int) { EXPECT_NE(device.counters(nullptr), mine); });
  EXPECT_EQ(static_cast<std::int32_t*>(device.counters(nullptr))[runtime::counter_count - 1], 0);
}

TEST_F(Host, InterpretsWithoutACompilerAndSaysSoOnce) {
  set("WARPKILN_CXX", "");
  set("PATH", path("nothing"));
  const auto device = make_cpu_device();
  ::testing::internal::CaptureStderr();
  EXPECT_TRUE(marks_correctly(*device, 1) && marks_correctly(*device, 2));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "warpkiln: cpu: " + device->caveat() + "\n");
  EXPECT_THAT(device->caveat(), HasSubstr("no C++ compiler"));
}

TEST_F(Host, ReportsTheCompilersLog) {
  EXPECT_THAT([] { runtime::compile("int x = nonsense;", target::named("cpu")); }, throws<DeviceError>("nonsense"));
}

TEST_F(Host, RefusesArgumentsThatDoNotFitTheKernel) {
  const auto device = make_cpu_device();
  const std::array<ir::Argument, 2> numbers{1.0, 2.0};
  const runtime::Executable& executable = marking_executable(*device, 1);
  EXPECT_THAT([&] { executable.launch(1, {}, nullptr); }, throws<InternalError>("takes 2 arguments"));
  EXPECT_THAT([&] { executable.launch(1, numbers, nullptr); }, throws<InternalError>("must be a tensor"));
}

TEST_F(Host, CompilesAVariantOnceForAllThreadsAndForks) {
  const auto device = make_cpu_device();
  in_threads(6, [&](int thread) { EXPECT_TRUE(marks_correctly(*device, thread % 2)); });
  EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(2L, 0L));
  EXPECT_EQ(
      exit_status(start_child([&] { return marks_correctly(*device, 1) && marks_correctly(*device, 2) ? 0 : 1; })), 0);
}

TEST_F(Host, AWarmDiskStartsNoCompilerUntilTheCompilerChanges) {
  wrap_compiler("echo >> " + path("runs"));
  EXPECT_TRUE(fresh_device_is_right() && fresh_device_is_right());
  EXPECT_EQ(read_file(path("runs")), "\n");
  wrap_compiler("echo new >> " + path("runs"));
  EXPECT_TRUE(fresh_device_is_right());
  EXPECT_EQ(read_file(path("runs")), "\nnew\n");
  EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(2L, 1L));
}

TEST_F(Host, KeepsTheSourceAndKeepsItPrivate) {
  ASSERT_TRUE(fresh_device_is_right());
  const std::string source = runtime::inspect_cache().entries.at(0).source_path;
  EXPECT_THAT(read_file(source).value_or(""), HasSubstr("mark"));
  for (const std::string& made : {path("cache"), parent_folder(source), source, only_binary()}) {
    using std::filesystem::perms;
    EXPECT_EQ(std::filesystem::status(made).permissions() & (perms::group_all | perms::others_all), perms::none);
  }
}

TEST_F(Host, ADamagedEntryIsReplacedAndHarmsNoKernelInUse) {
  const auto running = make_cpu_device();
  ASSERT_TRUE(marks_correctly(*running, 1));
  std::filesystem::resize_file(only_binary(), 2000);
  EXPECT_TRUE(marks_correctly(*running, 1));
  EXPECT_TRUE(fresh_device_is_right() && fresh_device_is_right());
  EXPECT_EQ(std::pair(compiles(), disk_hits()), std::pair(2L, 1L));
}

TEST_F(Host, EveryKindOfDamageIsAMiss) {
  const CacheSlot slot("../odd.name", "key");
  slot.write("contents", "source", ".cu");
  const std::string file = only_binary();
  const std::string whole = read_file(file).value_or("");
  ASSERT_EQ(slot.read(), "contents");
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, at), whole + whole.substr(at)}) {
      ASSERT_TRUE(publish_file(file, damaged));
      EXPECT_EQ(slot.read(), std::nullopt);
    }
  }
  runtime::clear_cache();
  const CacheSlot other("../odd.name", "other key");
  other.write("other", "", ".cu");
  ASSERT_TRUE(publish_file(only_binary(), whole));
  EXPECT_EQ(other.read(), std::nullopt);
  ASSERT_EQ(mkfifo(file.c_str(), S_IRWXU), 0);
  EXPECT_EQ(slot.read(), std::nullopt);
}

TEST_F(Host, IgnoresAnotherUsersEntry) {
  const CacheSlot slot("label", "key");
  slot.write("contents", "", ".cu");
  if (chown(only_binary().c_str(), 12345, 12345) != 0) GTEST_SKIP() << "only root can give a file away";
  EXPECT_EQ(slot.read(), std::nullopt);
}

TEST_F(Host, WorksWhenTheCacheIsOffOrCannotBeMade) {
  ASSERT_TRUE(publish_file(path("file"), ""));
  set("WARPKILN_CACHE_MEGABYTES", "0");
  EXPECT_TRUE(fresh_device_is_right());
  EXPECT_FALSE(std::filesystem::exists(path("cache")));
  set("WARPKILN_CACHE_MEGABYTES", "");
  set("WARPKILN_CACHE_DIR", path("file/cache"));
  EXPECT_TRUE(fresh_device_is_right());
}

TEST_F(Host, ReadsAReadOnlyCacheAndDoesWithoutWritingIt) {
  set("WARPKILN_THREADS", "1");  // For ThreadSanitizer, which cannot follow a fork of a process that has threads.
  ASSERT_TRUE(fresh_device_is_right(1));
  const std::string folder = runtime::cache_folder();
  for (const std::string& shared : {path(""), path("cache"), folder, only_binary()}) chmod(shared.c_str(), 0555);
  const pid_t child = start_child([&] {
    set("TMPDIR", "/tmp");
    if (geteuid() == 0 && setuid(65534) != 0) return 1;  // Root may write anywhere.
    return fresh_device_is_right(1) && fresh_device_is_right(2) && disk_hits() == 1 ? 0 : 2;
  });
  EXPECT_EQ(exit_status(child), 0);
  EXPECT_EQ(runtime::inspect_cache().entries.size(), 1U);
  for (const std::string& shared : {path(""), path("cache"), folder}) chmod(shared.c_str(), S_IRWXU);
}

TEST_F(Host, AWriteThatRunsOutOfRoomLeavesNothing) {
  const pid_t child = start_child([] {
    const rlimit limit{100, 100};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    CacheSlot("label", "key").write(std::string(1000, 'x'), "source", ".cu");
    return 0;
  });
  EXPECT_EQ(exit_status(child), 0);
  EXPECT_THAT(list_folder(runtime::cache_folder()), ::testing::IsEmpty());
}

TEST_F(Host, WorksWithoutATemporaryFolderOrItsChildrensStatus) {
  set("TMPDIR", path("nothing"));
  std::signal(SIGCHLD, SIG_IGN);
  EXPECT_TRUE(fresh_device_is_right());
  std::signal(SIGCHLD, SIG_DFL);
  EXPECT_EQ(list_folder(runtime::cache_folder()).size(), 2U);
}

TEST_F(Host, AKilledCompilerIsAnErrorThatIsNotKept) {
  wrap_compiler("[ -e " + path("spare") + " ] || kill -9 $$");
  const auto device = make_cpu_device();
  EXPECT_THAT([&] { marks_correctly(*device, 1); }, throws<DeviceError>("killed by signal 9"));
  ASSERT_TRUE(publish_file(path("spare"), ""));
  EXPECT_TRUE(marks_correctly(*device, 1));
}

TEST_F(Host, ProcessesOnAColdCacheOutliveOneKilledWhileCompiling) {
  set("TMPDIR", path(""));
  wrap_compiler("[ -z \"$STALL\" ] || { touch \"$STALL\"; exec sleep 120; }");
  const pid_t victim = start_child([&] {
    setsid();
    set("STALL", path("stalled"));
    return fresh_device_is_right() ? 0 : 1;
  });
  wait_for_file(path("stalled"));
  std::array<pid_t, 7> others{};
  for (pid_t& other : others) {
    other = start_child([&] {
      const auto device = make_cpu_device();
      std::atomic<int> right{0};
      in_threads(4, [&](int) { right += marks_correctly(*device, 1) ? 1 : 0; });
      return right == 4 ? static_cast<int>(compiles()) : 100;
    });
  }
  // Its compiler lives on for now, and must not be holding the lock.
  kill(victim, SIGKILL);
  int compiled = 0;
  for (const pid_t other : others) compiled += exit_status(other);
  EXPECT_EQ(compiled, 1);
  kill(-victim, SIGKILL);
  EXPECT_EQ(exit_status(victim), -1);
}

TEST_F(Host, DropsTheEntriesUnusedForLongest) {
  set("WARPKILN_CACHE_MEGABYTES", "1");
  const std::array slots{CacheSlot("a", ""), CacheSlot("b", ""), CacheSlot("c", ""), CacheSlot("d", "")};
  for (const CacheSlot& slot : slots) {
    slot.write(std::string(200'000, 'x'), std::string(100'000, 'y'), ".cpp");
    usleep(20000);  // Files' times are coarse.
    ASSERT_TRUE(slots[0].read());
  }
  EXPECT_LE(runtime::inspect_cache().bytes, 1'000'000);
  EXPECT_FALSE(slots[1].read());
  EXPECT_TRUE(slots[0].read() && slots[2].read() && slots[3].read());
}

TEST_F(Host, ClearsItsOwnFilesAndNoOthers) {
  EXPECT_EQ(runtime::clear_cache().bytes, 0);
  CacheSlot("label", "key").write("contents", "source", ".cu");
  ASSERT_TRUE(publish_file(only_binary() + ".abcdef", "a draft"));
  ASSERT_TRUE(publish_file(runtime::cache_folder() + "/notes.bin", "mine"));
  EXPECT_EQ(runtime::clear_cache().entries.size(), 1U);
  EXPECT_THAT(list_folder(runtime::cache_folder()), ::testing::ElementsAre("notes.bin"));
}

TEST_F(Host, FindsTheCacheFolderByTheXdgRules) {
  set("WARPKILN_CACHE_DIR", "");
  set("HOME", path("home"));
  set("XDG_CACHE_HOME", path("xdg"));
  EXPECT_EQ(runtime::cache_folder(), path("xdg/warpkiln/kernels-v1"));
  set("XDG_CACHE_HOME", "relative");
  EXPECT_EQ(runtime::cache_folder(), path("home/.cache/warpkiln/kernels-v1"));
  set("HOME", "");
  EXPECT_EQ(runtime::cache_folder(), "");
}

}  // namespace
}  // namespace warpkiln::testing
