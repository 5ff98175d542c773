// Waves, WMMA, MFMA, transposed loads and the tensor data mover.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "sim/lane_program.h"

namespace warpkiln::sim {
namespace {

LaneProgram on_chip(LaneProgram program, const std::string& chip) {
  program.chip = chip;
  return program;
}

/// `%in` holds each lane's A and then its B, in 16 columns each. C is 1000 everywhere.
LaneProgram wave_product(const std::string& chip, int operand_elements) {
  const int lanes = LaneProgram{.chip = chip}.lanes();
  return {.body = fmt::format(R"(
    %at = multiply %lane, %32 : i32
    %next = add %at, %16 : i32
    %a = read %in, %at : f16[{0}]
    %b = read %in, %next : f16[{0}]
    %c = constant value=1000.0 : f32[{1}]
    %d = wave_mma %a, %b, %c : f32[{1}]
    %place = multiply %lane, %8 : i32
    write %out, %place, %d)",
                              operand_elements, 256 / lanes),
          .threads = lanes,
          .in = {DType::f16, lanes, 32},
          .out = {DType::f32, lanes, 8},
          .input = std::vector<double>(std::size_t{32} * lanes),
          .chip = chip};
}

struct Slot {
  int lane, element;
};

TEST(WaveMma, PutsEachProductWhereTheChipDoes) {
  struct Case {
    std::string chip;
    int operand_elements;
    std::vector<Slot> a, b;
    Slot d;
  };
  // A[13][k] x B[k][2] is D[13][2]. k is 6, and on gfx1250 27.
  for (const Case& tested :
       {Case{"gfx1100", 16, {{13, 6}, {29, 6}}, {{2, 6}, {18, 6}}, {18, 6}},
        Case{"gfx1201", 8, {{29, 2}}, {{18, 2}}, {18, 5}}, Case{"gfx942", 4, {{29, 2}}, {{18, 2}}, {50, 1}},
        Case{"gfx1250", 16, {{29, 11}}, {{18, 11}}, {18, 5}}}) {
    LaneProgram program = wave_product(tested.chip, tested.operand_elements);
    for (const Slot& slot : tested.a) program.input[32 * slot.lane + slot.element] = 3;
    for (const Slot& slot : tested.b) {
      program.input[32 * slot.lane + 16 + slot.element] = 7;
      program.input[32 * slot.lane + 16 + slot.element + 1] = 5;  // Of another k, where A is 0.
    }
    const std::vector<double> expected = tabulate(8 * program.threads, [&](int at) {
      if (at % 8 >= 256 / program.threads) return 0;
      return at == 8 * tested.d.lane + tested.d.element ? 1021 : 1000;
    });
    EXPECT_EQ(program.run().output, expected) << tested.chip;
  }
}

TEST(WaveMma, NeedsTheChipsOwnOperandsInEveryLane) {
  LaneProgram program = wave_product("gfx1100", 16);
  program.input[32 * 21 + 16 + 9] = 1;
  expect_fault(program, "lanes 16 to 31 must repeat lanes 0 to 15, and element 9 of `b`.*lane 21 ");
  expect_fault(on_chip(program, "gfx1201"), "`a` has 8 elements in each lane, not 16");
  expect_fault(program.with("%d = wave", "when %first\n%e = wave_mma %a, %b, %c : f32[8]\nend\n%d = wave"),
               "divergence");
}

TEST(Waves, ExchangeAndShuffleAcross64Lanes) {
  const LaneProgram program{.body = R"(
    %far = exchange %thread distance=32 : i32
    %last = shuffle %far, %63 : i32
    %scaled = multiply %last, %1000 : i32
    %both = add %scaled, %far : i32
    write %out, %thread, %both)",
                            .threads = 128,
                            .out = {.columns = 128},
                            .chip = "gfx942"};
  expect_output(program, tabulate(128, [](int thread) { return (thread / 64 * 64 + 31) * 1000 + (thread ^ 32); }));
  expect_fault(on_chip(program, "gfx1201"), "a wave of 32 lanes has none at a distance of 32");
}

/// Each thread reads what the one at a distance wrote.
LaneProgram pass_through_lds(int distance, const std::string& between) {
  return {.body = fmt::format(R"(
    %s = allocate offset=0 space="shared" : buffer i32[128]
    write %s, %thread, %thread
    {}
    %other = bit_xor %thread, %{} : i32
    %got = read %s, %other : i32
    write %out, %thread, %got)",
                              between, distance),
          .threads = 128,
          .in = {.columns = 128},
          .out = {.columns = 128},
          .chip = "gfx942"};
}

TEST(Waves, MeetAtOneBarrierAndOnlyAFenceOrdersTheirLanes) {
  const LaneProgram program = pass_through_lds(64, "sync_threads %warp threads=128");
  expect_output(program, tabulate(128, [](int thread) { return thread ^ 64; }));
  expect_fault(program.with("threads=128", "threads=64"), "s_barrier is for all 128 threads of the block, not 64");
  expect_fault(program.with("sync_threads", "arrive_threads"), "gfx942 has no `arrive_threads`");
  const LaneProgram through_global = program.with("write %s", "write %in").with("read %s", "read %in");
  expect_fault(through_global, "barriers do not order global memory");
  expect_fault(pass_through_lds(64, "sync_warp"), "race|unwritten");
  expect_output(pass_through_lds(32, "sync_warp"), tabulate(128, [](int thread) { return thread ^ 32; }));
  expect_fault(pass_through_lds(32, "%moved = shuffle %lane, %0 : i32"), "race");
}

TEST(Waves, HaveTheirChipsLdsAndBanks) {
  ir::Kernel kernel = ir::parse("lane kernel large() chip=\"gfx1250\" shared_bytes=327680 threads=32 {\n}");
  simulate(kernel, 1, {});
  kernel.attributes.set("chip", "gfx1201");
  EXPECT_THAT([&] { simulate(kernel, 1, {}); },
              testing::ThrowsMessage<Fault>(testing::HasSubstr("at most 65536 bytes of shared memory, not 327680")));

  const LaneProgram every_other_word{.body = R"(
    %s = allocate offset=0 space="shared" : buffer i32[64]
    %place = multiply %lane, %2 : i32
    write %s, %place, %lane)"};
  EXPECT_EQ(on_chip(every_other_word, "gfx1201").run().statistics.bank_conflicts, 1);
  EXPECT_EQ(on_chip(every_other_word, "gfx1250").run().statistics.bank_conflicts, 0);
}

TEST(LoadTransposed, TransposesWhatEachEightLanesRead) {
  const LaneProgram program{.body = R"(
    %s = allocate offset=0 space="shared" : buffer f16[512]
    %at = multiply %lane, %8 : i32
    %row = read %in, %at : f16[8]
    write %s, %at, %row
    %column = load_transposed %s, %at : f16[8]
    write %out, %at, %column)",
                            .in = {DType::f16, 32, 8},
                            .out = {DType::f16, 32, 8},
                            .chip = "gfx1250"};
  expect_output(program, tabulate(256, [](int at) { return at / 64 * 64 + at % 8 * 8 + at / 8 % 8; }));
  expect_fault(program.with("load_transposed %s, %at", "load_transposed %s, %lane"), "misaligned");
  expect_fault(on_chip(program, "gfx1201"), "gfx1201 has no `load_transposed`");
}

/// Wave 0 moves a box of 8 x 8 from row 1, column 2 into rows of 12, and each thread then reads one element.
LaneProgram move_box() {
  return {.body = R"(
    %s = allocate offset=0 space="shared" : buffer i32[200]
    %stride = stride %in axis=0 : i64
    %mover = equal %warp, %0 : bool
    when %mover
      mover_load %s, %0, %in, %12, %5, %6, %stride box=[8, 8] pad_bytes=16 pad_every_bytes=32
      mover_wait in_flight=0
    end
    sync_threads %0 threads=64
    %row = divide %thread, %8 : i32
    %gaps = multiply %row, %4 : i32
    %place = add %thread, %gaps : i32
    %got = read %s, %place : i32
    write %out, %thread, %got)",
          .threads = 64,
          .in = {.rows = 6, .columns = 8, .row_stride = 10},
          .chip = "gfx1250"};
}

TEST(Mover, PadsRowsAndFillsWithZeros) {
  expect_output(move_box(),
                tabulate(64, [](int at) { return at / 8 < 5 && at % 8 < 6 ? 12 + at / 8 * 10 + at % 8 : 0; }));
  expect_output(move_box().with("%12, %5, %6", "%99999, %0, %6"), std::vector<double>(64));
  expect_fault(move_box().with("read %s, %place", "read %s, %thread"), "read of unwritten memory");
  // Gaps follow the stream, and not the rows.
  const LaneProgram halves = move_box().with("pad_every_bytes=32", "pad_every_bytes=16");
  expect_output(halves.with("divide %thread, %8", "divide %thread, %4"), move_box().run().output);
}

TEST(Mover, KeepsWithinItsTensorAndBuffer) {
  expect_fault(move_box().with("%5, %6", "%6, %6"), "out of bounds.*of a tensor");
  expect_fault(move_box().with("%12, %5, %6", "%12, %4, %7"), "between the elements of a strided tensor");
  expect_fault(move_box().with("%s, %0, %in", "%s, %112, %in"), "out of bounds.*of a buffer");
  expect_fault(move_box().with("%5, %6", "%lane, %6"), "the count of rows differs between the lanes");
  expect_fault(move_box().with("stride %in axis=0", "constant value=-1"), "a stride cannot be -1");
  expect_fault(move_box().with("when", "%less = negate %1 : i32\nwhen").with("%5, %6", "%less, %6"),
               "cannot have -1 rows");
  expect_fault(on_chip(move_box(), "gfx1100"), "gfx1100 has no `mover_load`");
}

TEST(Mover, RunsUntilItsOwnWaveWaits) {
  const std::string wait = "mover_wait in_flight=0";
  const std::string barrier = "sync_threads %0 threads=64";
  const auto copy_to = [](int place) {
    return fmt::format("mover_load %s, %{}, %in, %0, %1, %8, %stride box=[1, 8] pad_bytes=0 pad_every_bytes=8\n",
                       place);
  };
  expect_fault(move_box().without(wait), "missing wait");
  expect_fault(move_box().without(barrier), "race|unwritten|missing wait");
  expect_fault(move_box().without(wait).with(barrier, barrier + "\n" + wait), "race|missing wait");

  const LaneProgram two = move_box().with(wait, copy_to(100) + "mover_wait in_flight=1");
  expect_fault(two, "the wave ends with a copy in flight");
  const LaneProgram drained = two.with("write %out", wait + "\nwrite %out");
  expect_output(drained, move_box().run().output);
  expect_fault(drained.with("in_flight=1", "in_flight=2"), "missing wait|race");

  const std::string refill = "when %mover\n" + copy_to(0) + wait + "\nend\nwrite %out";
  expect_fault(move_box().with("write %out", refill), "race");
  expect_output(move_box().with("write %out", barrier + "\n" + refill), move_box().run().output);
}

}  // namespace
}  // namespace warpkiln::sim
