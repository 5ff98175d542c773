// ldmatrix, stmatrix, mma.sync, wgmma and setmaxnreg.
#include <gtest/gtest.h>

#include <bit>
#include <functional>
#include <random>

#include "sim/lane_program.h"

namespace warpkiln::sim {
namespace {

/// Small whole numbers, whose products and sums are exact.
std::vector<double> random_numbers(int count) {
  std::seed_seq seed{count};
  std::mt19937 random(seed);
  return tabulate(count, [&](int) { return static_cast<int>(random() % 9) - 4; });
}

/// Copies 32 rows of 8 elements to shared memory, loads them as four matrices, and shows each lane's elements.
LaneProgram load_matrices() {
  return {.body = R"(
    %s = allocate offset=0 space="shared" : buffer f16[2048]
    %at = multiply %lane, %8 : i32
    %place = multiply %lane, %8 : i32
    %row = read %in, %at : f16[8]
    write %s, %place, %row
    %fragment = load_matrix %s, %place transposed=0 : f16[8]
    write %out, %at, %fragment)",
          .in = {DType::f16, 32, 8},
          .out = {DType::f16, 32, 8}};
}

TEST(LoadMatrix, GivesEachLaneAPairOfEachMatrix) {
  const std::vector<double> plain = load_matrices().run().output;
  const std::vector<double> transposed = load_matrices().with("transposed=0", "transposed=1").run().output;
  // Lane 6 is in row 1, columns 4 and 5.
  EXPECT_THAT(std::vector(plain.begin() + 48, plain.begin() + 56),
              testing::ElementsAre(12, 13, 76, 77, 140, 141, 204, 205));
  EXPECT_THAT(std::vector(transposed.begin() + 48, transposed.begin() + 56),
              testing::ElementsAre(33, 41, 97, 105, 161, 169, 225, 233));
}

TEST(LoadMatrix, TakesAddressesOnlyFromTheLanesThatNameRows) {
  const LaneProgram program = load_matrices().with("%fragment = load_matrix %s, %place transposed=0 : f16[8]", R"(
    %names = less %lane, %8 : bool
    %address = select %names, %place, %9999 : i32
    %fragment = load_matrix %s, %address transposed=0 : f16[2])");
  expect_output(program, tabulate(256, [](int at) { return at % 8 < 2 ? at / 8 * 2 + at % 8 : 0; }));
  expect_fault(program.with(": f16[2]", ": f16[4]"), "out of bounds.*lane 8 ");
  expect_fault(load_matrices().with("load_matrix %s, %place", "load_matrix %s, %lane"), "misaligned");
}

TEST(LoadMatrix, ConflictsWhereRowsShareBanks) {
  EXPECT_EQ(load_matrices().run().statistics.bank_conflicts, 0);
  const LaneProgram spread = load_matrices().with("%place = multiply %lane, %8", "%place = multiply %lane, %64");
  EXPECT_EQ(spread.run().statistics.bank_conflicts, 2 * 4 * 7);
}

TEST(StoreMatrix, UndoesLoadMatrix) {
  const LaneProgram program = load_matrices().with("write %out, %at, %fragment", R"(
    %far = add %place, %1024 : i32
    store_matrix %s, %far, %fragment
    %back = read %s, %far : f16[8]
    write %out, %at, %back)");
  expect_output(program, tabulate(256, [](int at) { return at; }));
  expect_output(program.with("%far, %fragment", "%far, %fragment transposed=1"),
                tabulate(256, [](int at) { return at / 64 * 64 + at % 8 * 8 + at / 8 % 8; }));
}

/// What each thread should hold of a product with `columns` columns, thread after thread.
std::vector<double> product_fragments(int threads, int columns, int depth, const std::function<double(int, int)>& a,
                                      const std::function<double(int, int)>& b) {
  return tabulate(threads * columns / 2, [&](int at) {
    const int thread = at / (columns / 2);
    const int index = at % (columns / 2);
    const int row = thread / 32 * 16 + thread % 32 / 4 + 8 * (index / 2 % 2);
    const int column = 8 * (index / 4) + 2 * (thread % 4) + index % 2;
    double sum = 0;
    for (int k = 0; k < depth; ++k) sum += a(row, k) * b(k, column);
    return sum;
  });
}

TEST(Mma, MultipliesWhatLoadMatrixGives) {
  // A is 16 x 16, and B, 16 x 8, lies after it.
  const LaneProgram program{.body = R"(
    %s = allocate offset=0 space="shared" : buffer bf16[512]
    %at = multiply %lane, %16 : i32
    %part = read %in, %at : bf16[16]
    write %s, %at, %part
    %row = remainder %lane, %16 : i32
    %chunk = divide %lane, %16 : i32
    %a_chunk = multiply_add %row, %2, %chunk : i32
    %a_at = multiply %a_chunk, %8 : i32
    %b_at = multiply_add %row, %8, %256 : i32
    %a = load_matrix %s, %a_at transposed=0 : bf16[8]
    %b = load_matrix %s, %b_at transposed=1 : bf16[4]
    %c = constant value=0.5 : f32[4]
    %d = mma %a, %b, %c : f32[4]
    %product = subtract %d, %c : f32[4]
    %to = multiply %lane, %4 : i32
    write %out, %to, %product)",
                            .in = {DType::bf16, 1, 512},
                            .out = {DType::f32, 32, 4},
                            .input = random_numbers(512)};
  expect_output(program, product_fragments(
                             32, 8, 16, [&](int row, int k) { return program.input[16 * row + k]; },
                             [&](int k, int column) { return program.input[256 + 8 * k + column]; }));
}

/// How a square matrix of 64 lies in shared memory, and the descriptor that says so.
struct Arrangement {
  int swizzle_bytes;
  bool transposed;

  /// The matrix is cut into panels one swizzle wide, or 16 bytes without one.
  [[nodiscard]] int panel_bytes() const { return swizzle_bytes != 0 ? swizzle_bytes : 16; }

  [[nodiscard]] int index_of(int outer, int k) const {
    const int width = panel_bytes();
    const int row = transposed ? k : outer;
    const int byte = 2 * (transposed ? outer : k);
    const int chunk = (byte % width / 16) ^ (row * width / 128 % (width / 16));
    return (byte / width * 64 * width + row * width + chunk * 16 + byte % 16) / 2;
  }
  [[nodiscard]] int bytes_to_step(int step) const { return 2 * index_of(0, 16 * step); }

  [[nodiscard]] bool strides_swap() const { return swizzle_bytes == 0 && transposed; }
  [[nodiscard]] int low_word() const { return (strides_swap() ? 8 : 64) * panel_bytes() / 16 << 16; }
  [[nodiscard]] std::int64_t high_word() const {
    const std::int64_t mode = swizzle_bytes == 0 ? 0 : 4 - std::bit_width(static_cast<unsigned>(swizzle_bytes / 32));
    return mode << 30 | (strides_swap() ? 64 : 8) * panel_bytes() / 16;
  }
};

/// Multiplies two matrices that it copies from `%in` as they lie, in four steps of k.
LaneProgram shared_product(Arrangement arrangement) {
  std::string body = R"(
    %s = allocate offset=0 space="shared" : buffer f16[8192]
    %at = multiply %thread, %64 : i32
    %part = read %in, %at : f16[64]
    write %s, %at, %part
    fence_proxy
    sync_threads %0 threads=128
    %address = shared_address %s, %0 : i32
    %start = divide %address, %16 : i32
    wgmma_fence
  )";
  for (int step = 0; step < 4; ++step) {
    const int low = arrangement.low_word() + arrangement.bytes_to_step(step) / 16;
    body += fmt::format(R"(
      %a{0} = add %start, %{1} : i32
      %b{0} = add %a{0}, %512 : i32
      %d{0} = wgmma %a{0}, %b{0}{2} type="f16" a_high={3} b_high={3} a_transposed={4} b_transposed={4} : f32[32])",
                        step, low, step > 0 ? fmt::format(", %d{}", step - 1) : "", arrangement.high_word(),
                        arrangement.transposed ? 1 : 0);
  }
  body += R"(
    wgmma_commit
    %d = wgmma_wait %d3 in_flight=0 : f32[32]
    %to = multiply %thread, %32 : i32
    write %out, %to, %d)";
  return {body, 128, 1, {DType::f16, 128, 64}, {DType::f32, 128, 32}, random_numbers(8192)};
}

TEST(Wgmma, ReadsEveryArrangementOfSharedMemory) {
  for (const int swizzle_bytes : {0, 32, 64, 128}) {
    for (const bool transposed : {false, true}) {
      const Arrangement arrangement{swizzle_bytes, transposed};
      const LaneProgram program = shared_product(arrangement);
      const auto a = [&](int row, int k) { return program.input[arrangement.index_of(row, k)]; };
      const auto b = [&](int k, int column) { return program.input[4096 + arrangement.index_of(column, k)]; };
      EXPECT_EQ(program.run().output, product_fragments(128, 64, 64, a, b)) << swizzle_bytes << " " << transposed;
    }
  }
}

TEST(Wgmma, ChecksItsDescriptors) {
  const LaneProgram program = shared_product({128, false});
  expect_fault(program.with("%a0, %512", "%a0, %576"), "out of bounds: a descriptor reaches address 17408");
  expect_fault(program.with("%a0, %512", "%a0, %1024"), "in no shared buffer");
  expect_fault(program.with("%a0, %512", "%a0, %8"), "not at the start of a 128-byte swizzle");
  expect_fault(program.with("%a0, %512", "%a0, %16384"), "bits outside its fields");
  expect_fault(program.with("%a0, %512", "%a0, %lane"), "a descriptor differs between the lanes");
  expect_fault(program.with("%a0, %512", "%a0, %warp"), "a descriptor differs between the warps");
}

TEST(Wgmma, OrdersItsReadsOfSharedMemory) {
  const LaneProgram program = shared_product({128, false});
  expect_fault(program.without("fence_proxy"), "missing proxy fence");
  expect_fault(program.without("sync_threads %0 threads=128"), "race: |unwritten");
  expect_fault(program.with("wgmma_commit", "wgmma_commit\nwrite %s, %at, %part"), "still in flight|proxy fence|race");
  // A wait speaks for one warp alone.
  expect_fault(program.with("%to =", "write %s, %at, %part\n%to ="), "race: |still in flight");
  expect_output(program.with("%to =", "sync_threads %0 threads=128\nwrite %s, %at, %part\n%to ="),
                program.run().output);
}

TEST(Wgmma, HoldsItsResultUntilAWaitCoversIt) {
  const LaneProgram program = shared_product({128, false});
  const std::string uncovered = "missing wait: this uses a wgmma's result";
  expect_fault(program.without("wgmma_commit"), uncovered);
  expect_fault(program.with("in_flight=0", "in_flight=1"), uncovered);
  expect_fault(program.with("%to, %d", "%to, %d3"), uncovered);
  expect_fault(program.with("wgmma_wait %d3", "wgmma_wait %d2"), uncovered);
  expect_fault(program.with("%b3, %d2", "%b3, %d1"), "another wgmma has taken this accumulator");
  expect_fault(program.without("wgmma_commit").without("write %out, %to, %d"), "ends with a wgmma in flight");
  expect_fault(program.without("wgmma_fence"), "missing wgmma fence");
  // An empty group counts.
  expect_output(program.with("in_flight=0", "in_flight=1").with("wgmma_commit", "wgmma_commit\nwgmma_commit"),
                program.run().output);
}

/// Loads a B of 16 x 64 by TMA, and twice adds its product with an A in registers, whose threads' parts follow B.
LaneProgram register_product() {
  return {.body = R"(
    %tile = allocate offset=0 space="shared" : buffer bf16[1024]
    %bar = allocate offset=2048 space="shared" : buffer i64[1]
    %map = tensor_map %in box=[16, 64] swizzle_bytes=128 : tensor_map
    when %first
      barrier_init %bar, %0 count=1
      barrier_arrive %bar, %0 bytes=2048
      tensor_load %map, %tile, %0, %bar, %0, %0, %0
    end
    sync_threads %0 threads=128
    barrier_wait %bar, %0, %0
    %address = shared_address %tile, %0 : i32
    %b = divide %address, %16 : i32
    %at = multiply_add %thread, %16, %1024 : i32
    %loaded = read %in, %at : bf16[16]
    %zeros = constant value=0.0 : f32[32]
    %long, %fresh = wgmma_fence %loaded, %zeros : bf16[16], f32[32]
    %started = for_range %0, %2, %fresh : f32[32] (%round: i32, %sum: f32[32]) {
      %a = pick %long indices=[8, 9, 10, 11, 12, 13, 14, 15] : bf16[8]
      %next = wgmma %a, %b, %sum type="bf16" b_high=1073741888 b_transposed=1 : f32[32]
      wgmma_commit
      yield %next
    }
    %d, %kept = wgmma_wait %started, %long in_flight=0 : f32[32], bf16[16]
    %to = multiply %thread, %32 : i32
    write %out, %to, %d)",
          .threads = 128,
          .in = {DType::bf16, 48, 64},
          .out = {DType::f32, 128, 32},
          .input = random_numbers(3072)};
}

TEST(Wgmma, TakesAFromRegistersAndBFromTma) {
  const LaneProgram program = register_product();
  const auto a = [&](int row, int k) {
    const int thread = row / 16 * 32 + row % 8 * 4 + k % 8 / 2;
    return 2 * program.input[1024 + 16 * thread + 8 + k / 8 * 4 + row / 8 % 2 * 2 + k % 2];
  };
  const auto b = [&](int k, int column) { return program.input[64 * k + column]; };
  expect_output(program, product_fragments(128, 64, 16, a, b));
  expect_fault(program.without("barrier_wait %bar, %0, %0"), "has not seen end");
}

TEST(Wgmma, WantsItsRegistersFencedAndLeftAlone) {
  const LaneProgram program = register_product();
  expect_fault(program.with("pick %long", "pick %loaded"), "missing wgmma fence: `a`");
  expect_fault(program.with("%2, %fresh", "%2, %zeros"), "missing wgmma fence: the accumulator");
  expect_fault(program.with("%started =", "%x = negate %fresh : f32[32]\n%started ="), "fence: the accumulator");
  expect_fault(program.with("wgmma_commit", "wgmma_commit\n%x = negate %long : bf16[16]"), "uses the `a` of a wgmma");
  expect_fault(program.with("%started, %long", "%started, %loaded"), "does not pass through the wait");
}

TEST(Wgmma, IsRunByFourWarpsAlike) {
  expect_fault({.body = "wgmma_fence", .threads = 64}, "in no whole warpgroup");
  const LaneProgram program{.body = "%some = less %warp, %3 : bool\nwhen %some\nwgmma_commit\nend", .threads = 128};
  expect_fault(program, "warp 3 has left out an op");
  expect_fault(program.with("end", "end\nwgmma_fence"), "runs another op at this point");
}

TEST(SetRegisters, DrawsOnTheBlocksPool) {
  const LaneProgram program{.body = R"(
    %produces = less %warp, %4 : bool
    if_else %produces {
      set_registers count=24 grow=0
      yield
    } else {
      set_registers count=240 grow=1
      yield
    })",
                            .threads = 384,
                            .out = {DType::i32, 1, 1}};
  expect_output(program, {0});
  expect_fault(program.with("count=24 ", "count=32 "), "deadlock.*waits for 72 more registers");
  expect_fault(program.with("count=240", "count=160"), "cannot grow from 168 to 160");
  expect_fault(program.with("grow=1", "grow=0"), "cannot shrink from 168 to 240");
  expect_fault(program.with("set_registers", "set_registers count=32 grow=0\nset_registers"), "not met at a barrier");
}

}  // namespace
}  // namespace warpkiln::sim
