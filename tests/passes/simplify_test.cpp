#include <gtest/gtest.h>

#include "ir/text.h"
#include "passes/pipeline.h"

namespace warpkiln::test {
namespace {

std::string in_kernel(std::string_view body) {
  return "tile kernel test(%x: tensor f32[?x?], %n: i32) warps=4 {\n" + std::string(body) + "}\n";
}

void expect_simplified(std::string_view before, std::string_view after) {
  ir::Kernel kernel = ir::parse(in_kernel(before));
  EXPECT_EQ(passes::run_pass("simplify", kernel, target::named("sm_80")), before != after);
  EXPECT_EQ(ir::print(kernel), ir::print(ir::parse(in_kernel(after))));
}

TEST(Simplify, FoldsIntegersAndSharesTwins) {
  expect_simplified(R"(
    %big = constant value=2147483647 : i32
    %one = constant value=1 : i32
    %wrapped = add %big, %one : i32
    %same = multiply %n, %one : i32
    %a = add %same, %wrapped : i32
    %b = add %n, %wrapped : i32
    %tile = constant value=1.0 : f32[16x8]
    store %x, %a, %b, %tile
  )",
                    R"(
    %wrapped = constant value=-2147483648 : i32
    %a = add %n, %wrapped : i32
    %tile = constant value=1.0 : f32[16x8]
    store %x, %a, %a, %tile
  )");
}

TEST(Simplify, RemovesAValueThatALoopCarriesForNothing) {
  expect_simplified(R"(
    %zero = constant value=0 : i32
    %tile = constant value=1.0 : f32[16x8]
    %count, %sum = for_range %zero, %n, %n, %tile : i32, f32[16x8] (%i: i32, %c: i32, %s: f32[16x8]) {
      %d = add %c, %i : i32
      %t = add %s, %s : f32[16x8]
      yield %d, %t
    }
    store %x, %n, %n, %sum
  )",
                    R"(
    %zero = constant value=0 : i32
    %tile = constant value=1.0 : f32[16x8]
    %sum = for_range %zero, %n, %tile : f32[16x8] (%i: i32, %s: f32[16x8]) {
      %t = add %s, %s : f32[16x8]
      yield %t
    }
    store %x, %n, %n, %sum
  )");
}

TEST(Simplify, LeavesFloatsAndTheSignOfZeroAlone) {
  constexpr std::string_view program = R"(
    %plus = constant value=0.0 : f32[16x8]
    %minus = constant value=-0.0 : f32[16x8]
    %loaded = load %x, %n, %n : f32[16x8]
    %a = multiply %loaded, %plus : f32[16x8]
    %b = add %a, %minus : f32[16x8]
    store %x, %n, %n, %b
  )";
  expect_simplified(program, program);
}

}  // namespace
}  // namespace warpkiln::test
