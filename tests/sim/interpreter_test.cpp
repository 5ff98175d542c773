#include "sim/interpreter.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "ir/text.h"
#include "ir/verify.h"
#include "sim/elementwise.h"
#include "warpkiln/error.h"

namespace warpkiln::sim {
namespace {

using ir::Opcode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Runs `body` with %0 = [[1, 2, 3, 4], [5, 6, 7, 8]] and %2 = 0, and returns %1, which starts as 2 x 2 of -1.
std::array<float, 4> results(const std::string& body, const std::string& promise = "", int blocks = 1) {
  const ir::Kernel kernel = ir::parse("tile kernel test(%0: tensor f32[?x?]" + promise +
                                      ", %1: tensor f32[2x2]) {\n%2 = constant value=0 : i32\n" + body + "\n}\n");
  EXPECT_EQ(ir::verify(kernel).value_or(""), "");
  alignas(32) std::array<float, 8> in{1, 2, 3, 4, 5, 6, 7, 8};
  std::array<float, 4> out{-1, -1, -1, -1};
  const std::array<ir::Argument, 2> arguments{ir::TensorArgument{in.data(), {2, 4}, {4, 1}},
                                              ir::TensorArgument{out.data(), {2, 2}, {2, 1}}};
  interpret(kernel, blocks, arguments);
  return out;
}

TEST(Interpreter, LoadsZerosOutsideAndDropsStoresThere) {
  EXPECT_THAT(results(R"(%3 = constant value=3 : i32
                         %4 = constant value=-1 : i32
                         %5 = load %0, %2, %3 : f32[2x2]
                         store %1, %4, %2, %5)"),
              ElementsAre(8, 0, -1, -1));
}

TEST(Interpreter, AddsAProductToItsAccumulator) {
  EXPECT_THAT(results(R"(%3 = load %0, %2, %2 : f32[2x4]
                         %4 = transpose %3 : f32[4x2]
                         %5 = load %0, %2, %2 : f32[2x2]
                         %6 = dot %3, %4, %5 : f32[2x2]
                         store %1, %2, %2, %6)"),
              ElementsAre(30 + 1, 70 + 2, 70 + 5, 174 + 6));
}

TEST(Interpreter, RoundsADotOnce) {
  // In bf16, adding 1 at a time would stop at 256.
  EXPECT_THAT(results(R"(%3 = constant value=1.0 : bf16[1x301]
                         %4 = transpose %3 : bf16[301x1]
                         %5 = dot %3, %4 : bf16[1x1]
                         %6 = convert %5 : f32[1x1]
                         store %1, %2, %2, %6)"),
              ElementsAre(300, -1, -1, -1));
}

TEST(Interpreter, ReducesPositionsThatAgreeModuloTheWidth) {
  EXPECT_THAT(results(R"(%3 = load %0, %2, %2 : f32[2x4]
                         %4 = reduce %3 combine="add" : f32[2x2]
                         %5 = reduce %4 combine="minimum" : f32[1x2]
                         %6 = broadcast %5 : f32[2x2]
                         %7 = multiply %4, %6 : f32[2x2]
                         store %1, %2, %2, %7)"),
              ElementsAre(4 * 4, 6 * 6, 12 * 4, 14 * 6));
}

TEST(Interpreter, PassesOnCarriedValuesAllAtOnce) {
  EXPECT_THAT(results(R"(%3 = constant value=3 : i32
                         %4 = iota axis=0 : i32[2x2]
                         %5 = iota axis=1 : i32[2x2]
                         %6, %7 = for_range %2, %3, %4, %5 : i32[2x2], i32[2x2] (%8: i32, %9: i32[2x2], %10: i32[2x2]) {
                           %11 = add %9, %10 : i32[2x2]
                           yield %11, %9
                         }
                         %12 = convert %6 : f32[2x2]
                         store %1, %2, %2, %12)"),
              ElementsAre(0, 2, 3, 5));
}

TEST(Interpreter, GivesEachBlockAFreshLocal) {
  EXPECT_THAT(results(R"(%3 = local : buffer i32[1]
                         %4 = block_index : i32
                         %5 = block_count : i32
                         once {
                           %6 = atomic_add %3, %2, %5 : i32
                           %7 = atomic_add %3, %2, %4 : i32
                           %8 = read %3, %2 : i32
                           %9 = add %7, %8 : i32
                           %10 = convert %9 : f32
                           write %1, %4, %10
                           yield
                         })",
                      "", 3),
              ElementsAre(6, 7, 8, -1));
}

TEST(Interpreter, ReportsAnIndexOutOfBounds) {
  EXPECT_THAT([] { results("%3 = constant value=8 : i32\n%4 = read %0, %3 : f32"); },
              ThrowsMessage<ArgumentError>(HasSubstr("index 8, which is out of bounds")));
}

TEST(Interpreter, ReportsABrokenAlignment) {
  EXPECT_THAT([] { results("", " align 8"); }, ThrowsMessage<ArgumentError>(HasSubstr("alignment of 8")));
  EXPECT_THAT([] { results("%3 = constant value=2 : i32\n%4 = load %0, %2, %3 : f32[1x1]", " align 4"); },
              ThrowsMessage<ArgumentError>(HasSubstr("starts at column 2")));
}

double evaluated(Opcode code, DType type, const std::vector<double>& numbers) {
  std::array<Element, 3> elements{};
  std::vector<const Element*> operands;
  for (const double number : numbers) {
    Element& element = elements.at(operands.size());
    element = from_real(number, type);
    operands.push_back(&element);
  }
  Element result = 0;
  evaluate_elementwise(code, type, type, operands, {&result, 1});
  return to_real(result, type);
}

TEST(Elementwise, IntegersWrapAndNeverTrap) {
  EXPECT_EQ(evaluated(Opcode::add, DType::i32, {0x1p31 - 1, 1}), -0x1p31);
  EXPECT_EQ(evaluated(Opcode::subtract, DType::u8, {0, 1}), 255);
  EXPECT_EQ(evaluated(Opcode::divide, DType::i32, {-7, 2}), -3);
  EXPECT_EQ(evaluated(Opcode::remainder, DType::i32, {-7, 2}), -1);
  EXPECT_EQ(evaluated(Opcode::divide, DType::i32, {1, 0}), 0);
  EXPECT_EQ(evaluated(Opcode::divide, DType::i64, {-0x1p63, -1}), -0x1p63);
  EXPECT_EQ(evaluated(Opcode::shift_right, DType::i32, {-8, 40}), -1);
  EXPECT_EQ(evaluated(Opcode::shift_left, DType::i32, {1, 32}), 0);
}

TEST(Elementwise, FloatsRoundOnceAndNaNLoses) {
  constexpr double missing = std::numeric_limits<double>::quiet_NaN();
  EXPECT_EQ(evaluated(Opcode::multiply_add, DType::f32, {1 + 0x1p-13, 1 - 0x1p-13, -1}), -0x1p-26);
  EXPECT_EQ(evaluated(Opcode::add, DType::bf16, {256, 1}), 256);
  EXPECT_EQ(evaluated(Opcode::maximum, DType::f32, {missing, -1}), -1);
  EXPECT_EQ(evaluated(Opcode::minimum, DType::f16, {1, missing}), 1);
}

}  // namespace
}  // namespace warpkiln::sim
