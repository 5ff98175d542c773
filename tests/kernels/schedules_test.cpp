// Every schedule that the tables can choose for a GPU, through the real assembler.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <regex>
#include <set>

#include "kernels/attention.h"
#include "numeric/dtype.h"
#include "runtime/compile.h"
#include "warpkiln/error.h"

namespace warpkiln::kernels {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Variant {
  std::string target;
  AttentionProblem problem;
  AttentionSchedule schedule;
};

std::vector<AttentionProblem> problems() {
  std::vector<AttentionProblem> found;
  for (const int dim : {64, 128, 256}) {
    for (const bool causal : {true, false}) {
      for (const DType dtype : {DType::bf16, DType::f16}) found.push_back({dtype, dtype, dim, dim, causal});
    }
    found.push_back({DType::f16, DType::f16, dim, dim, true, false});
  }
  return found;
}

/// A full run has every problem. A quick one has each schedule once for each head dim, and the types take turns.
std::vector<Variant> variants() {
  const bool full = std::getenv("WARPKILN_TEST_FULL") != nullptr;
  std::vector<Variant> found;
  std::set<std::string> seen;
  for (const AttentionProblem& problem : problems()) {
    for (const std::int64_t length : {1, 1024, 16384}) {
      const AttentionSchedule schedule = choose_schedule(problem, target::named("sm_90a"), length, length).schedule;
      const std::string name = describe(schedule) + std::to_string(problem.dim) + (problem.aligned ? "" : " unaligned");
      const std::string rest = std::string(numeric::name(problem.dtype)) + (problem.causal ? " causal" : "");
      const bool its_turn =
          (problem.dtype == DType::f16) == (seen.size() % 2 == 0) || !problem.causal || !problem.aligned;
      if ((full || its_turn) && seen.insert(full ? name + rest : name).second)
        found.push_back({"sm_90a", problem, schedule});
    }
  }
  return found;
}

class Assembled : public testing::TestWithParam<Variant> {};

TEST_P(Assembled, KeepsItsDotsInFlightAndItsValuesInRegisters) {
  const target::Target& target = target::named(GetParam().target);
  if (const std::string reason = runtime::missing_compiler(target); !reason.empty()) {
    ASSERT_EQ(std::getenv("CI"), nullptr) << reason;
    GTEST_SKIP() << reason;
  }
  const std::string log = runtime::compile(attention_kernel(GetParam().problem, GetParam().schedule), target).log;
  for (const char* complaint : {"serialized", "injected", "ignored", "warning"})
    EXPECT_THAT(log, Not(HasSubstr(complaint)));
  std::smatch spills;
  ASSERT_TRUE(std::regex_search(log, spills, std::regex(R"((\d+) bytes spill stores)"))) << log;
  EXPECT_LE(std::stoi(spills[1]), 64) << describe(GetParam().schedule);
}

INSTANTIATE_TEST_SUITE_P(, Assembled, testing::ValuesIn(variants()), [](const auto& info) {
  const AttentionProblem& problem = info.param.problem;
  return std::string(numeric::name(problem.dtype)) + "_" + std::to_string(problem.dim) + "_" +
         std::to_string(info.index);
});

TEST(Schedule, IsAmendedInTheWordsThatDescribeIt) {
  const AttentionSchedule amended = amend({}, "keys=80, ping_pong=1");
  EXPECT_EQ(amended, (AttentionSchedule{.keys = 80, .ping_pong = true}));
  EXPECT_EQ(amend({}, describe(amended)), amended);
  for (const char* bad : {"keys", "keys=", "keys=0", "keys=8x", "skew=2", "nothing=1"}) {
    EXPECT_THROW(amend({}, bad), ArgumentError) << bad;
  }
}

}  // namespace
}  // namespace warpkiln::kernels
