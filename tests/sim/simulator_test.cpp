// What the simulator does on any GPU: values, control flow, memory, named barriers and races.
#include <gtest/gtest.h>

#include <set>

#include "sim/lane_program.h"

namespace warpkiln::sim {
namespace {

TEST(Simulator, KnowsTheLaunch) {
  const LaneProgram program{.body = R"(
    %blocks = block_count : i32
    %size = size %in axis=1 : i32
    %wide = stride %in axis=0 : i64
    %stride = convert %wide : i32
    %facts = pick %block, %blocks, %size, %stride indices=[0, 1, 2, 3] : i32[4]
    %at = multiply %block, %4 : i32
    write %out, %at, %facts)",
                            .blocks = 5,
                            .in = {DType::i32, 2, 7, 9},
                            .out = {DType::i32, 5, 4}};
  expect_output(program, {0, 5, 7, 9, 1, 5, 7, 9, 2, 5, 7, 9, 3, 5, 7, 9, 4, 5, 7, 9});
}

TEST(Simulator, PicksAndBitcasts) {
  const LaneProgram program{.body = R"(
    %bytes = constant values=[1, 2, 3, 4] : u8[4]
    %word = bitcast %bytes : i32
    %pair = broadcast %word : i32[2]
    %halves = bitcast %pair : f16[4]
    %swapped = pick %halves indices=[1, 2] : f16[2]
    %result = bitcast %swapped : i32
    %both = pick %word, %result indices=[0, 1] : i32[2]
    write %out, %0, %both)",
                            .out = {DType::i32, 1, 2}};
  expect_output(program, {0x04030201, 0x02010403});
}

TEST(Simulator, ShufflesVotesAndElects) {
  const LaneProgram program{.body = R"(
    %partner = bit_xor %lane, %5 : i32
    %theirs = shuffle %thread, %partner : i32
    %is_40 = equal %thread, %40 : bool
    %any = vote_any %is_40 : bool
    %chosen = elect : bool
    %hundreds = select %any, %100, %0 : i32
    %thousands = select %chosen, %1000, %0 : i32
    %part = add %hundreds, %thousands : i32
    %sum = add %part, %theirs : i32
    write %out, %thread, %sum)",
                            .threads = 64};
  expect_output(program, tabulate(64, [](int at) { return (at ^ 5) + at / 32 * 100 + (at % 32 == 0 ? 1000 : 0); }));
}

TEST(Simulator, LetsLanesLeaveALoopApart) {
  const LaneProgram program{.body = R"(
    %x, %y, %last = for_range %2, %lane, %0, %1, %0 : i32, i32, i32 (%i: i32, %a: i32, %b: i32, %old: i32) {
      yield %b, %a, %i
    }
    %code = multiply_add %last, %10, %x : i32
    write %out, %lane, %code)",
                            .out = {DType::i32, 1, 32}};
  expect_output(program, tabulate(32, [](int lane) { return lane <= 2 ? 0 : 10 * (lane - 1) + lane % 2; }));
}

TEST(Simulator, BranchesInsideAWhileLoop) {
  const LaneProgram collatz{.body = R"(
    %start = add %lane, %1 : i32
    %begins = less %1, %start : bool
    %one, %steps = while_loop %begins, %start, %0 : i32, i32 (%n: i32, %count: i32) {
      %bit = bit_and %n, %1 : i32
      %odd = equal %bit, %1 : bool
      %next = if_else %odd : i32 {
        %up = multiply_add %n, %3, %1 : i32
        yield %up
      } else {
        %down = divide %n, %2 : i32
        yield %down
      }
      %more = less %1, %next : bool
      %counted = add %count, %1 : i32
      yield %more, %next, %counted
    }
    %shown = less %lane, %9 : bool
    when %shown
      write %out, %lane, %steps
    end)",
                            .out = {DType::i32, 1, 9}};
  expect_output(collatz, {0, 1, 7, 2, 5, 8, 16, 3, 19});
}

TEST(Simulator, GivesUpOnAnEndlessLoop) {
  const LaneProgram program{"while_loop %first {\nyield %first\n}"};
  EXPECT_THAT([&] { (void)program.run(); }, testing::ThrowsMessage<Fault>(testing::HasSubstr("endless loop")));
}

TEST(Simulator, WantsTheWholeWarpForWarpWideOps) {
  for (const std::string op : {"sync_warp", "%x = shuffle %lane, %0 : i32", "%x = vote_any %first : bool",
                               "%x = elect : bool", "sync_threads %0 threads=32"}) {
    expect_fault({"when %first\n" + op + "\nend"}, "divergence: the whole warp.*lane 1 ");
  }
  expect_fault({"sync_threads %lane threads=32"}, "divergence: the barrier's id differs");
}

TEST(Simulator, KeepsAPrivateBufferForEachLane) {
  const LaneProgram program{.body = R"(
    %own = allocate space="private" : buffer i32[4]
    write %own, %3, %lane
    %back = read %own, %3 : i32
    write %out, %lane, %back)",
                            .out = {DType::i32, 1, 32}};
  expect_output(program, tabulate(32, [](int lane) { return lane; }));
  expect_fault(program.with("read %own, %3", "read %own, %2"), "read of unwritten memory");
  expect_fault(program.with("read %own, %3", "read %own, %4"), "out of bounds");
}

TEST(Simulator, ChecksBoundsAndAlignment) {
  expect_fault({"%x = read %in, %64 : i32"},
               R"(out of bounds: 1 elements at index 64 of a tensor that spans \[0, 64\))");
  expect_fault({"%at = negate %1 : i32\nwrite %out, %at, %0"}, "out of bounds");
  expect_fault({"%x = read %in, %2 : i32[4]"}, "misaligned access: index 2 .* 16 bytes");
  expect_fault({.body = "%x = read %in, %lane : i32", .in = {DType::i32, 8, 6, 8}}, "between the elements.*lane 6 ");
  expect_fault({.body = "%x = read %in, %0 : i32", .in = {DType::i32, 0, 8}}, "out of bounds");
  expect_fault({"%s = allocate offset=0 space=\"shared\" : buffer i32[31]\nwrite %s, %lane, %0"}, "bounds.*lane 31 ");
  expect_fault({"%s = allocate offset=32760 space=\"shared\" : buffer i32[4]"}, "the block has 32768 bytes");
}

/// Each thread passes a number to the one whose index differs by `distance`, twice over.
LaneProgram exchange(int distance, std::string_view barrier) {
  return {.body = fmt::format(R"(
    %s = allocate offset=0 space="shared" : buffer i32[64]
    %other = bit_xor %thread, %{0} : i32
    write %s, %thread, %0
    {1}
    write %s, %other, %thread
    {1}
    %got = read %s, %thread : i32
    write %out, %thread, %got)",
                              distance, barrier),
          .threads = 64};
}

TEST(Simulator, OrdersWarpsByNamedBarriers) {
  const LaneProgram program = exchange(32, "sync_threads %0 threads=64");
  expect_output(program, tabulate(64, [](int at) { return at ^ 32; }));
  expect_fault(program.without("sync_threads %0 threads=64"), "race: this write .* not ordered after a write");
  expect_fault(program.with("sync_threads %0 threads=64\n    %got", "%got"), "race: ");
  expect_fault(exchange(32, "sync_warp"), "race: ");
}

TEST(Simulator, OrdersLanesOnlyWhereTheyMeet) {
  const auto expected = tabulate(64, [](int at) { return at ^ 1; });
  expect_output(exchange(1, "sync_warp"), expected);
  expect_output(exchange(1, "sync_warp").with("sync_warp", "%x = shuffle %0, %0 : i32"), expected);
  expect_output(exchange(1, "sync_warp").with("sync_warp", "%x = vote_any %first : bool"), expected);
  expect_fault(exchange(1, "sync_warp").with("sync_warp", "%x = elect : bool"), "race: .*, lane 1\n.*lane 0 ");
}

TEST(Simulator, NamesTheRuleTheOpsAndTheThread) {
  const LaneProgram program{R"(
    %s = allocate offset=16 space="shared" : buffer i32[32]
    write %s, %lane, %0
    %x = read %s, %0 : i32)"};
  EXPECT_THAT([&] { (void)program.run(); },
              testing::ThrowsMessage<Fault>(testing::StrEq(
                  "race: this read of shared offset 16 is not ordered after a write by block 0, warp 0, lane 0\n"
                  "  in block 0, warp 0, lane 1 of `test`\n"
                  "  at line 12: %11 = read %10, %2 : i32\n"
                  "  after line 11: write %10, %7, %2")));
}

TEST(Simulator, TellsNeighbouringBytesApart) {
  const LaneProgram program{.body = R"(
    %s = allocate offset=0 space="shared" : buffer u8[65]
    %turn = multiply_add %lane, %2, %warp : i32
    %byte = convert %turn : u8
    write %s, %turn, %byte
    sync_threads %0 threads=64
    %got = read %s, %thread : u8
    write %out, %thread, %got)",
                            .threads = 64,
                            .out = {DType::u8}};
  expect_output(program, tabulate(64, [](int at) { return at; }));
  expect_fault(program.with("read %s, %thread", "read %s, %64"), "read of unwritten memory.* offset 64");
}

TEST(Simulator, LetsLanesWriteOneAddressOnlyAlike) {
  expect_output({.body = "write %out, %0, %7", .out = {DType::i32, 1, 1}}, {7});
  expect_fault({"write %out, %0, %lane"}, "race: this op writes different values");
  expect_fault({.body = "write %out, %lane, %7", .threads = 64}, "race: this write of global memory");
  expect_fault({.body = "write %out, %lane, %7", .blocks = 2}, "race: this write of global memory");
}

TEST(Simulator, PassesTurnsByArriving) {
  const LaneProgram program{.body = R"(
    %other = bit_xor %warp, %1 : i32
    %second = equal %warp, %1 : bool
    when %second
      arrive_threads %0 threads=64
    end
    for_range %0, %3 (%round: i32) {
      sync_threads %warp threads=64
      %old = read %out, %lane : i32
      %digit = add %warp, %1 : i32
      %new = multiply_add %old, %10, %digit : i32
      write %out, %lane, %new
      arrive_threads %other threads=64
      yield
    })",
                            .threads = 64,
                            .out = {DType::i32, 1, 32}};
  expect_output(program, std::vector<double>(32, 121212));
  expect_fault(program.without("arrive_threads %0 threads=64"),
               "deadlock in block 0.*warp 0 waits for named barrier 0.*sync_threads.*warp 1 waits for named barrier 1");
  expect_fault(program.with("when %second", "when %second\narrive_threads %0 threads=64"), "before its last use");
  expect_fault(program.with("arrive_threads %0 threads=64", "arrive_threads %0 threads=96"), "counts .. threads");
  expect_fault({"sync_threads %16 threads=32"}, "no named barrier has id 16");
  expect_fault({"sync_threads %0 threads=64"}, "deadlock");
}

TEST(Simulator, OrdersBlocksByAtomics) {
  const LaneProgram last_one_sums{.body = R"(
    when %first
      %place = add %block, %1 : i32
      write %out, %place, %place
      %ticket = atomic_add %out, %0, %1 : i32
      %last = equal %ticket, %4 : bool
      when %last
        %total = for_range %1, %6, %0 : i32 (%at: i32, %sum: i32) {
          %part = read %out, %at : i32
          %next = add %sum, %part : i32
          yield %next
        }
        write %out, %0, %total
      end
    end)",
                                  .blocks = 5,
                                  .out = {DType::i32, 1, 6}};
  expect_output(last_one_sums, {15, 1, 2, 3, 4, 5});
  expect_fault(last_one_sums.with("%out, %0, %1", "%out, %0, %1 relaxed=1"), "race: ");
  expect_fault(last_one_sums.without("write %out, %place, %place").with("%last =", "write %out, %place, %0\n%last ="),
               "race: ");
}

TEST(Simulator, LetsManyThreadsRaiseOneMaximum) {
  const LaneProgram program{"atomic_maximum %out, %0, %thread", 64, 3, {}, {DType::i32, 1, 1}};
  expect_output(program, {63});
  expect_fault(program.with("%thread", "%thread\n%x = read %out, %0 : i32"), "race: ");
}

TEST(Simulator, InterleavesByTheSeedAlone) {
  const LaneProgram program{.body = R"(
    when %leader
      %ticket = atomic_add %in, %0, %1 : i32
      %who = multiply_add %block, %4, %warp : i32
      write %out, %ticket, %who
    end)",
                            .threads = 128,
                            .blocks = 4};
  std::set<std::vector<double>> orders;
  for (int seed = 0; seed < interleavings; ++seed) {
    EXPECT_EQ(program.run(seed).output, program.run(seed).output);
    orders.insert(program.run(seed).output);
  }
  EXPECT_EQ(length(orders), interleavings);
}

TEST(Simulator, CountsBankConflicts) {
  const auto conflicts = [](int step, int count) {
    const LaneProgram program{fmt::format(R"(
      %s = allocate offset=0 space="shared" : buffer i32[2048]
      %at = multiply %lane, %{} : i32
      %zeros = constant value=0 : i32[{}]
      write %s, %at, %zeros)",
                                          step, count)};
    return program.run().statistics.bank_conflicts;
  };
  EXPECT_EQ(conflicts(0, 1), 0);
  EXPECT_EQ(conflicts(1, 1), 0);
  EXPECT_EQ(conflicts(2, 1), 1);
  EXPECT_EQ(conflicts(32, 1), 31);
  EXPECT_EQ(conflicts(33, 1), 0);
  EXPECT_EQ(conflicts(2, 2), 0);
  EXPECT_EQ(conflicts(4, 4), 0);
  EXPECT_EQ(conflicts(32, 4), 4 * 7);
}

TEST(Simulator, RefusesWhatItCannotLaunch) {
  EXPECT_THROW(simulate(ir::parse("tile kernel k() {\n}"), 1, {}), ArgumentError);
  EXPECT_THROW(simulate(ir::parse("lane kernel k(%n: i32) threads=32 {\n}"), 1, {}), ArgumentError);
  EXPECT_THROW(simulate(ir::parse("lane kernel k() threads=48 {\n}"), 1, {}), Fault);
  EXPECT_THROW(simulate(ir::parse("lane kernel k() shared_bytes=232449 threads=32 {\n}"), 1, {}), Fault);
}

}  // namespace
}  // namespace warpkiln::sim
