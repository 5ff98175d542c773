#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lang/kernel.h"
#include "support/launch.h"
#include "support/ops.h"
#include "warpkiln/error.h"

namespace warpkiln::test {
namespace {

using lang::Value;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

ir::Kernel storing(const std::function<Value()>& compute) {
  return lang::build_kernel("test", {}, [&] {
    const lang::GlobalTensor out = lang::tensor_argument(DType::f32, {2, 2});
    store(out, {0, 0}, broadcast(compute(), 2, 2));
  });
}

std::vector<double> evaluate(const std::function<Value()>& compute) {
  return interpret(storing(compute), {.arrays = {dense_matrix(DType::f32, 2, 2)}})[0].values();
}

void expect_refused(const std::function<Value()>& compute, const std::string& message) {
  EXPECT_THAT([&] { storing(compute); }, ThrowsMessage<ArgumentError>(HasSubstr(message)));
}

TEST(Language, BroadcastsAndPromotes) {
  EXPECT_THAT(evaluate([] { return lang::row_numbers(2) * 10 + lang::column_numbers(2) + 0.5; }),
              ElementsAre(0.5, 1.5, 10.5, 11.5));
}

TEST(Language, CarriesWhatALoopAssignsAndNothingElse) {
  const auto fibonacci = [] {
    Value low = 1;
    Value high = low;
    const Value first = low;
    lang::for_range(0, 5, [&](const Value&) { high += std::exchange(low, high); });
    return where(lang::row_numbers(2) == 0, high, first);
  };
  EXPECT_THAT(evaluate(fibonacci), ElementsAre(13, 13, 1, 1));
  EXPECT_EQ(first_op(storing(fibonacci).body, ir::Opcode::for_range).results.size(), 2);
}

TEST(Language, NestsBranchesInLoops) {
  const auto collatz_steps = [] {
    Value number = 6;
    Value steps = 0;
    const auto step = [&] {
      if_then(
          number % 2 == 0, [&] { number = number / 2; }, [&] { number = number * 3 + 1; });
      steps += 1;
    };
    lang::while_loop([&] { return number != 1; }, step);
    return steps;
  };
  EXPECT_THAT(evaluate(collatz_steps), testing::Each(8));
}

TEST(Language, RecordsOnlyTheTacticsThatAreChosen) {
  const lang::Tactics tactics{.overlap = {.read_ahead = 3}, .spread_rows = true, .producer_registers = 24};
  const ir::Attributes expected{
      {"warps", 8},      {"producer_warps", 4}, {"ping_pong", 0},          {"resident_blocks", 1},
      {"read_ahead", 3}, {"spread_rows", 1},    {"producer_registers", 24}};
  const lang::Body nothing = [] {};
  EXPECT_TRUE(lang::build_kernel("test", {8, 4}, nothing, tactics).attributes == expected);
}

TEST(Language, SaysWhatIsWrong) {
  expect_refused([] { return lang::full(2, 3, 0) + lang::full(2, 2, 0); }, "does not broadcast");
  expect_refused([] { return dot(lang::full(2, 3, 0), lang::full(2, 2, 0)); }, "dot needs tiles [M,K] and [K,N]");
  expect_refused([] { return partial_sums(lang::full(2, 6, 0), 4); }, "no divisor");
  const auto changes_type = [] {
    Value value = 0;
    lang::for_range(0, 2, [&](const Value&) { value = value + 0.5; });
    return value;
  };
  expect_refused(changes_type, "must keep its type");
  const auto escapes = [] {
    Value value;
    lang::for_range(0, 2, [&](const Value& index) { value = index; });
    return value;
  };
  expect_refused(escapes, "outside the loop or branch that first set it");
  EXPECT_THAT([] { lang::block_index(); }, ThrowsMessage<ArgumentError>(HasSubstr("only in a kernel's program")));
}

}  // namespace
}  // namespace warpkiln::test
