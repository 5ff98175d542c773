#include <gmock/gmock.h>

#include <string>
#include <string_view>

#include "ir/text.h"
#include "passes/pipeline.h"

namespace warpkiln::passes {
namespace {

using testing::HasSubstr;
using testing::Not;

target::Target cpu(int vector_bytes = 64, int registers = 32) {
  return {.name = "cpu", .registers = registers, .vector_bytes = vector_bytes};
}

std::string after(std::string_view pass, std::string_view text, const target::Target& target = cpu()) {
  ir::Kernel kernel = ir::parse(text);
  run_pass(pass, kernel, target);
  return ir::print(kernel);
}

int occurrences(std::string_view text, std::string_view part) {
  int found = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

constexpr std::string_view row_sums = R"(tile kernel sums(%0: tensor f32[?x?], %1: tensor f32[?x?], %2: i32) {
  %3 = constant value=0 : i32
  %4 = load %0, %3, %3 : f32[32x16]
  %5 = constant value=0.0 : f32[32x1]
  %6 = for_range %3, %2, %5 : f32[32x1] (%7: i32, %8: f32[32x1]) {
    %9 = load %0, %7, %3 : f32[48x16]
    %10 = transpose %9 : f32[16x48]
    %11 = dot %4, %10 : f32[32x48]
    %12 = reduce %11 combine="add" : f32[32x1]
    %13 = add %8, %12 : f32[32x1]
    yield %13
  }
  store %1, %3, %3, %6
}
)";

constexpr std::string_view product = R"(tile kernel product(%0: tensor f32[?x?], %1: tensor f32[?x?], %2: i32) {
  %3 = constant value=0 : i32
  %4 = constant value=0.0 : f32[24x64]
  %5 = for_range %3, %2, %4 : f32[24x64] (%6: i32, %7: f32[24x64]) {
    %8 = load %0, %3, %6 : f32[24x8]
    %9 = load %0, %6, %3 : f32[8x64]
    %10 = dot %8, %9, %7 : f32[24x64]
    yield %10
  }
  store %1, %3, %3, %5
}
)";

TEST(OrientTiles, MovesATransposeOutOfALoop) {
  EXPECT_EQ(after("orient_tiles", row_sums), R"(tile kernel sums(%0: tensor f32[?x?], %1: tensor f32[?x?], %2: i32) {
  %3 = constant value=0 : i32
  %4 = load %0, %3, %3 : f32[32x16]
  %5 = transpose %4 : f32[16x32]
  %6 = constant value=0.0 : f32[1x32]
  %7 = for_range %3, %2, %6 : f32[1x32] (%8: i32, %9: f32[1x32]) {
    %10 = load %0, %8, %3 : f32[48x16]
    %11 = dot %10, %5 : f32[48x32]
    %12 = reduce %11 combine="add" : f32[1x32]
    %13 = add %9, %12 : f32[1x32]
    yield %13
  }
  %14 = transpose %7 : f32[32x1]
  store %1, %3, %3, %14
}
)");
}

TEST(OrientTiles, LeavesAPlainProductAlone) { EXPECT_EQ(after("orient_tiles", product), product); }

TEST(OrientTiles, LeavesRowsThatWouldNotFillAVector) {
  std::string single(row_sums);
  for (auto at = single.find("[32x"); at != std::string::npos; at = single.find("[32x")) single.replace(at, 4, "[1x");
  EXPECT_EQ(after("orient_tiles", single), single);
}

TEST(VectoriseTiles, FusesAChainWithItsReduction) {
  const std::string lowered = after("vectorise_tiles", R"(tile kernel chain(%0: tensor f32[?x?], %1: tensor f32[?x?]) {
  %2 = constant value=0 : i32
  %3 = load %0, %2, %2 : f32[8x16]
  %4 = negate %3 : f32[8x16]
  %5 = exp2 %4 : f32[8x16]
  %6 = reduce %5 combine="add" : f32[1x16]
  store %1, %2, %2, %6
}
)");
  EXPECT_EQ(occurrences(lowered, "allocate"), 2) << lowered;
  EXPECT_EQ(occurrences(lowered, "exp2"), 1);
}

TEST(VectoriseTiles, UpdatesACarriedTileInPlace) {
  EXPECT_EQ(occurrences(after("vectorise_tiles", product), "allocate"), 3);
}

TEST(VectoriseTiles, FitsADotToTheRegisters) {
  EXPECT_EQ(occurrences(after("vectorise_tiles", product), "multiply_add"), 6 * 4);
  EXPECT_EQ(occurrences(after("vectorise_tiles", product, cpu(32, 16)), "multiply_add"), 6 * 2);
}

TEST(VectoriseTiles, HoldsTheRowOfADotsRightFactorInRegisters) {
  EXPECT_EQ(occurrences(after("vectorise_tiles", product, cpu(32, 16)), "held=1"), 2);
}

TEST(VectoriseTiles, MultipliesAndThenAddsWhereTheyAreTwoInstructions) {
  target::Target old = cpu(16, 16);
  old.fused_multiply_add = false;
  EXPECT_THAT(after("vectorise_tiles", product, old), Not(HasSubstr("multiply_add")));
}

TEST(VectoriseTiles, PrefetchesOnlyLoadsThatMove) {
  EXPECT_THAT(after("vectorise_tiles", row_sums), HasSubstr("prefetch"));
  std::string still(row_sums);
  still.replace(still.find("%0, %7, %3"), 10, "%0, %3, %3");
  EXPECT_THAT(after("vectorise_tiles", still), Not(HasSubstr("prefetch")));
}

TEST(PlaceBuffers, ReusesMemoryButNotThatOfABufferWhichALoopStillNeeds) {
  EXPECT_EQ(after("place_buffers", R"(lane kernel buffers(%0: i32) {
  %1 = allocate space="private" : buffer f32[20]
  for_range %0, %0 (%2: i32) {
    %3 = read %1, %2 : f32
    %4 = allocate space="private" : buffer f32[16]
    write %4, %2, %3
    %5 = allocate space="private" : buffer f32[1]
    yield
  }
  %6 = allocate space="private" : buffer i32[8]
}
)"),
            R"(lane kernel buffers(%0: i32) private_bytes=192 {
  %1 = allocate offset=0 space="private" : buffer f32[20]
  for_range %0, %0 (%2: i32) {
    %3 = read %1, %2 : f32
    %4 = allocate offset=128 space="private" : buffer f32[16]
    write %4, %2, %3
    %5 = allocate offset=128 space="private" : buffer f32[1]
    yield
  }
  %6 = allocate offset=0 space="private" : buffer i32[8]
}
)");
}

}  // namespace
}  // namespace warpkiln::passes
