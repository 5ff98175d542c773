// mbarriers, TMA, cp.async and the proxies.
#include <gtest/gtest.h>

#include "sim/lane_program.h"

namespace warpkiln::sim {
namespace {

/// Warp 0 loads four rows, one after another, into one slot, and warp 1 adds them up.
LaneProgram pipeline() {
  return {.body = R"(
    %slot = allocate offset=0 space="shared" : buffer i32[32]
    %bars = allocate offset=1024 space="shared" : buffer i64[2]
    %map = tensor_map %in box=[1, 32] swizzle_bytes=0 : tensor_map
    when %first
      barrier_init %bars, %0 count=1
      barrier_init %bars, %1 count=1
    end
    sync_threads %0 threads=64
    when %first
      for_range %0, %4 (%row: i32) {
        %odd = bit_and %row, %1 : i32
        %before = bit_xor %odd, %1 : i32
        barrier_wait %bars, %1, %before
        barrier_arrive %bars, %0 bytes=128
        tensor_load %map, %slot, %0, %bars, %0, %row, %0
        yield
      }
    end
    %consumes = equal %warp, %1 : bool
    when %consumes
      %total = for_range %0, %4, %0 : i32 (%round: i32, %sum: i32) {
        %parity = bit_and %round, %1 : i32
        barrier_wait %bars, %0, %parity
        %part = read %slot, %lane : i32
        fence_proxy
        sync_warp
        when %leader
          barrier_arrive %bars, %1
        end
        %next = add %sum, %part : i32
        yield %next
      }
      write %out, %lane, %total
    end)",
          .threads = 64,
          .in = {DType::i32, 4, 32},
          .out = {DType::i32, 1, 32}};
}

TEST(Mbarrier, CarriesAPipeline) {
  expect_output(pipeline(), tabulate(32, [](int lane) { return 4 * lane + 192; }));
}

TEST(AwaitLaunches, ComesBeforeAnyAccessToGlobalMemory) {
  expect_output(pipeline().with("sync_threads", "prefetch %map\nawait_launches\nsync_threads"),
                tabulate(32, [](int lane) { return 4 * lane + 192; }));
  expect_fault(pipeline().with("%consumes =", "await_launches\n%consumes ="), "missing wait: the kernel before");
  expect_fault(pipeline().with("sync_threads", "await_launches no_wait=1\nsync_threads"),
               "missing wait: the kernel before");
}

TEST(AwaitLaunches, MayFollowAReadThatIsMarkedEarly) {
  const LaneProgram program{.body = "%x = read %in, %0 early=1 : i32\nawait_launches\nwrite %out, %lane, %lane",
                            .out = {DType::i32, 1, 32}};
  expect_output(program, tabulate(32, [](int lane) { return lane; }));
  expect_fault(program.with(" early=1", ""), "missing wait: the kernel before");
}

TEST(Mbarrier, IsInitialisedOnceAndBeforeAnyUse) {
  expect_fault(pipeline().without("barrier_init %bars, %1 count=1"), "none is initialised at shared offset 1032");
  expect_fault(pipeline().without("sync_threads %0 threads=64"), "misused barrier: .*initialised");
  expect_fault(pipeline().with("barrier_init %bars, %1", "barrier_init %bars, %0"), "made it a barrier");
  expect_fault(pipeline().with("%consumes =", "%x = read %bars, %0 : i64\n%consumes ="), "made it a barrier");
}

TEST(Mbarrier, CountsArrivalsAndBytes) {
  expect_fault(pipeline().with("bytes=128", "bytes=256"),
               "deadlock.*warp 1 waits for the end of phase 0 of the barrier at shared offset 1024");
  expect_fault(pipeline().with("bytes=128", "bytes=64"), "copies bring 64 bytes more than were announced");
  expect_fault(pipeline().without(" bytes=128"), "this copy was not announced|read of unwritten memory");
  expect_fault(pipeline().with("%1 count=1", "%1 count=2"), "deadlock");
  expect_fault(pipeline().with("when %leader", "when %consumes"), "this arrival is one too many");
}

TEST(Mbarrier, ReleasesOnlyWhatTheArrivingLaneKnows) {
  expect_fault(pipeline().without("sync_warp"), "race: this write .* after a read by block 0, warp 1, lane 1");
  expect_output(
      pipeline().without("sync_warp").with("%1 count=1", "%1 count=32").with("when %leader", "when %consumes"),
      pipeline().run().output);
}

TEST(Mbarrier, KeepsWaitersWithinOnePhase) {
  const LaneProgram program{.body = R"(
    %bar = allocate offset=0 space="shared" : buffer i64[1]
    when %first
      barrier_init %bar, %0 count=1
    end
    sync_threads %0 threads=64
    when %first
      barrier_arrive %bar, %0
    end
    barrier_wait %bar, %0, %0
    sync_threads %1 threads=64
    when %first
      barrier_arrive %bar, %0
    end
    barrier_wait %bar, %0, %1)",
                            .threads = 64,
                            .out = {DType::i32, 1, 1}};
  expect_output(program, {0});
  expect_fault(program.without("sync_threads %1 threads=64"), "can end phase 1 before warp 1 has waited|deadlock");
  const LaneProgram early = program.without("sync_threads %1 threads=64")
                                .with("barrier_wait %bar, %0, %0", "when %first\nbarrier_wait %bar, %0, %0\nend");
  expect_fault(early, "would also pass before the one before it has ended|can end phase 0 before");
  expect_fault(program.with("%bar, %0, %1", "%bar, %0, %2"), "a parity is 0 or 1");
}

TEST(TensorLoad, IsUndefinedUntilItsPhaseIsSeenToEnd) {
  expect_fault(pipeline().without("barrier_wait %bars, %0, %parity"), "has not seen end|read of unwritten memory");
  expect_fault(pipeline().without("barrier_wait %bars, %1, %before"), "misused barrier");
  expect_fault(pipeline().with("for_range %0, %4, %0", "for_range %0, %3, %0"), "ends with a load in flight");
}

TEST(TensorLoad, NeedsAProxyFenceAfterGenericReads) {
  expect_fault(pipeline().without("fence_proxy"), "missing proxy fence.*at line.*tensor_load.*after line.*read");
  expect_fault(pipeline().with("fence_proxy", "when %leader\nfence_proxy\nend"), "missing proxy fence.*lane 1");
  expect_fault(pipeline().without("fence_proxy").with("%part =", "fence_proxy\n%part ="), "missing proxy fence");
  expect_fault(pipeline().without("fence_proxy").with("%next =", "fence_proxy\n%next ="), "missing proxy fence");
}

/// Loads a box of 8 rows at (`%row`, `%column`), and shows shared memory as it lies.
LaneProgram load_box(int columns, int swizzle_bytes) {
  return {.body = fmt::format(R"(
    %tile = allocate offset=0 space="shared" : buffer i32[1024]
    %bar = allocate offset=4096 space="shared" : buffer i64[1]
    %map = tensor_map %in box=[8, {0}] swizzle_bytes={1} : tensor_map
    %row = constant value=0 : i32
    %column = constant value=0 : i32
    when %first
      barrier_init %bar, %0 count=1
      barrier_arrive %bar, %0 bytes={2}
      tensor_load %map, %tile, %0, %bar, %0, %row, %column
      barrier_wait %bar, %0, %0
      for_range %0, %{3} (%at: i32) {{
        %x = read %tile, %at : i32
        write %out, %at, %x
        yield
      }}
    end)",
                              columns, swizzle_bytes, 32 * columns, 8 * columns),
          .in = {DType::i32, 8, columns},
          .out = {DType::i32, 8, columns}};
}

TEST(TensorLoad, Swizzles) {
  // Chunk c of row r lands at chunk c ^ r, c ^ r / 2 or c ^ r / 4.
  expect_output(load_box(32, 128), tabulate(256, [](int at) { return at ^ (at / 32 * 4); }));
  expect_output(load_box(16, 64), tabulate(128, [](int at) { return at ^ (at / 16 / 2 * 4); }));
  expect_output(load_box(8, 32), tabulate(64, [](int at) { return at ^ (at / 8 / 4 * 4); }));
  expect_output(load_box(12, 0), tabulate(96, [](int at) { return at; }));
}

TEST(TensorLoad, FillsWithZerosOutsideTheTensor) {
  LaneProgram program = load_box(12, 0).with("%row = constant value=0", "%row = constant value=-2");
  program = program.with("%column = constant value=0", "%column = constant value=-4");
  program.in = {DType::i32, 3, 6, 8};
  expect_output(program, tabulate(96, [](int at) {
                  const int row = at / 12 - 2;
                  const int column = at % 12 - 4;
                  return row >= 0 && row < 3 && column >= 0 && column < 6 ? 8 * row + column : 0;
                }));
}

TEST(TensorLoad, KeepsToTheLimitsOfMapsAndBoxes) {
  expect_fault(load_box(32, 64), "rows have 128 bytes, and its swizzle 64");
  expect_fault(load_box(8, 0).with("[8, 8]", "[8, 6]"), "rows of 24 bytes");
  expect_fault(load_box(6, 0), "axis 0 has a stride of 24 bytes");
  expect_fault(load_box(8, 0).with("%tile, %0, %bar", "%tile, %16, %bar"), "misaligned.* 128 bytes");
  expect_fault(load_box(32, 128).with("%tile, %0, %bar", "%tile, %128, %bar"), "misaligned.* 1024 bytes");
  expect_fault(load_box(8, 0).with("%tile, %0, %bar", "%tile, %992, %bar"), "out of bounds: 64 elements at index 992");
  expect_fault(load_box(8, 0).with("%column = constant value=0", "%column = constant value=2"), "start at column 2");
  LaneProgram empty = load_box(8, 0);
  empty.in.rows = 0;
  expect_fault(empty, "an empty tensor");
}

/// Stores a swizzled box of 8 x 8 numbers into a tensor of 6 x 7.
LaneProgram store_box() {
  return {.body = R"(
    %tile = allocate offset=0 space="shared" : buffer i32[64]
    %map = tensor_map %out box=[8, 8] swizzle_bytes=32 : tensor_map
    write %tile, %thread, %thread
    fence_proxy
    sync_threads %0 threads=64
    when %first
      tensor_store %map, %tile, %0, %0, %0
      tensor_store_commit
      tensor_store_wait in_flight=0 reads_only=1
    end
    sync_threads %1 threads=64
    write %tile, %thread, %0)",
          .threads = 64,
          .out = {DType::i32, 6, 7, 8}};
}

TEST(TensorStore, SkipsWhatLiesPastTheEnd) {
  expect_output(store_box(), tabulate(48, [](int at) { return at % 8 == 7 ? 0 : at ^ (at / 32 * 4); }));
  expect_fault(
      store_box().with("tensor_store %map, %tile, %0, %0", "%up = negate %1 : i32\ntensor_store %map, %tile, %0, %up"),
      "cannot start at coordinate -1");
}

TEST(TensorStore, NeedsAFenceBeforeAndAWaitAfter) {
  expect_fault(store_box().without("fence_proxy"), "missing proxy fence");
  expect_fault(store_box().without("tensor_store_commit"), "still in flight");
  expect_fault(store_box().with("in_flight=0", "in_flight=1"), "still in flight");
  expect_fault(store_box().without("sync_threads %1 threads=64"), "race: |still in flight|missing proxy fence");
  expect_fault(store_box().without("tensor_store_commit").without("write %tile, %thread, %0"), "ends with a store");
}

TEST(TensorStore, HasNotWrittenUntilAFullWait) {
  const LaneProgram reads_back = store_box().with("write %tile, %thread, %0", "%x = read %out, %0 : i32");
  expect_fault(reads_back, "missing wait: this read of global memory");
  expect_output(reads_back.without(" reads_only=1"), store_box().run().output);
}

TEST(TensorStore, AddsInAnyOrderButNotBesideAPlainStore) {
  const std::string add = "tensor_store %map, %tile, %0, %0, %0 adds=1\n";
  const LaneProgram twice{.body = R"(
    %tile = allocate offset=0 space="shared" : buffer f32[64]
    %map = tensor_map %out box=[8, 8] swizzle_bytes=0 : tensor_map
    %term = convert %thread : f32
    write %tile, %thread, %term
    fence_proxy
    sync_threads %0 threads=64
    when %first
      )" + add + add + R"(
      tensor_store_commit
      tensor_store_wait in_flight=0
    end)",
                          .threads = 64,
                          .out = {DType::f32, 8, 8}};
  expect_output(twice, tabulate(64, [](int at) { return 2 * at; }));
  expect_fault(twice.with(add + add, add + "tensor_store %map, %tile, %0, %0, %0\n"), "still in flight");
}

/// Each thread copies 16 bytes in each of two groups; thread 0's first are zeros.
LaneProgram async_copies() {
  return {.body = R"(
    %s = allocate offset=0 space="shared" : buffer i32[512]
    %low = multiply %thread, %4 : i32
    %high = add %low, %256 : i32
    %valid = not_equal %thread, %0 : bool
    %source = select %valid, %low, %9999 : i32
    copy_async %s, %low, %in, %source, %valid
    copy_commit
    copy_async %s, %high, %in, %low, %valid
    copy_commit
    copy_wait in_flight=1
    %own = read %s, %low : i32[4]
    sync_threads %0 threads=64
    %theirs = read %s, %thread : i32
    write %out, %thread, %theirs
    copy_wait in_flight=0)",
          .threads = 64,
          .in = {DType::i32, 1, 256}};
}

TEST(AsyncCopy, CopiesOrFillsWithZeros) {
  expect_output(async_copies(), tabulate(64, [](int at) { return at < 4 ? 0 : at; }));
  expect_fault(async_copies().with("%in, %source", "%in, %high"), "out of bounds");
  expect_fault(async_copies().with("%in, %source", "%in, %thread"), "misaligned");
}

TEST(AsyncCopy, IsSeenAfterAWaitAndByOthersAfterABarrier) {
  expect_fault(async_copies().with("in_flight=1", "in_flight=2"), "still in flight");
  expect_fault(async_copies().without("copy_commit"), "still in flight");
  expect_fault(async_copies().with("read %s, %low", "read %s, %high"), "still in flight");
  expect_fault(async_copies().without("sync_threads %0 threads=64"), "race: |still in flight|unwritten");
  expect_fault(async_copies().with("%s, %high", "%s, %low"), "this write .* still in flight");
  expect_fault(async_copies().without("copy_wait in_flight=0"), "ends with a copy in flight");
}

/// Warp 0 copies a row and goes on. Warp 1 waits for it at a barrier, and has the copy engine store it.
LaneProgram copies_at_a_barrier() {
  return {.body = R"(
    %s = allocate offset=0 space="shared" : buffer i32[128]
    %bars = allocate offset=1024 space="shared" : buffer i64[1]
    %map = tensor_map %out box=[1, 128] swizzle_bytes=0 : tensor_map
    when %first
      barrier_init %bars, %0 count=1
    end
    sync_threads %0 threads=64
    %copies = equal %warp, %0 : bool
    when %copies
      %at = multiply %lane, %4 : i32
      copy_async %s, %at, %in, %at, %copies
      barrier_arrive %bars, %0 after_copies=1
      sync_warp
      when %leader
        barrier_arrive %bars, %0
      end
      copy_commit
      copy_wait in_flight=0
    end
    %stores = equal %warp, %1 : bool
    when %stores
      barrier_wait %bars, %0, %0
      fence_proxy
      when %leader
        tensor_store %map, %s, %0, %0, %0
        tensor_store_commit
        tensor_store_wait in_flight=0
      end
    end)",
          .threads = 64,
          .in = {DType::i32, 1, 128},
          .out = {DType::i32, 1, 128}};
}

TEST(AsyncCopy, MayBeAwaitedByABarrier) {
  expect_output(copies_at_a_barrier(), tabulate(128, [](int at) { return at; }));
  expect_fault(copies_at_a_barrier().without("barrier_arrive %bars, %0 after_copies=1"), "still in flight|race: ");
  expect_fault(copies_at_a_barrier().without("sync_warp"), "before warp 0 has added its copies");
  expect_fault(copies_at_a_barrier().without("fence_proxy"), "missing proxy fence");
  expect_fault(copies_at_a_barrier().without("copy_wait in_flight=0"), "ends with a copy in flight");
}

}  // namespace
}  // namespace warpkiln::sim
