// Every schedule that the tables can choose for a GPU, through the real assembler.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <regex>
#include <set>

#include "kernels/attention/attention.h"
#include "numeric/dtype.h"
#include "passes/pipeline.h"
#include "runtime/compile.h"
#include "support/integers.h"
#include "support/suite.h"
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

void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.target << " " << describe(variant.schedule); }

/// One for each row of the tables.
std::vector<AttentionProblem> problems(DType dtype, bool causal) {
  std::vector<AttentionProblem> found;
  for (const int dim : {32, 64, 96, 128, 160, 256, 512}) found.push_back({dtype, dtype, dim, dim, causal});
  found.push_back({dtype, dtype, 192, 128, causal});
  found.push_back({dtype, dtype, 128, 128, causal, false});
  found.push_back(
      {.dtype = dtype, .out_dtype = dtype, .dim = 128, .dim_v = 128, .causal = causal, .bias = {{dtype, true, true}}});
  found.push_back({.dtype = dtype,
                   .out_dtype = dtype,
                   .dim = 64,
                   .dim_v = 64,
                   .causal = causal,
                   .left_window = true,
                   .softcap = true});
  return found;
}

/// A full run has each in both types, with and without a mask. In a quick one, those take turns.
std::vector<Variant> variants() {
  const bool full = test::is_full_run();
  std::vector<Variant> found;
  std::set<std::string> seen;
  for (int row = 0; row < length(problems(DType::f16, true)); ++row) {
    for (int turn = row; turn < row + 4; ++turn) {
      const AttentionProblem problem = problems(turn % 2 == 0 ? DType::f16 : DType::bf16, turn / 2 % 2 == 0)[row];
      for (const std::int64_t queries : {16384, 1024, 1}) {
        const AttentionSchedule schedule = choose_schedule(problem, target::named("sm_90a"), queries, queries).schedule;
        const std::string name = describe(schedule) + " " + std::to_string(row) + " " + std::to_string(full ? turn : 0);
        if (seen.insert(name).second) found.push_back({"sm_90a", problem, schedule});
      }
    }
  }
  for (const int dim : {64, 128, 256}) {
    if (!full && dim != 128) continue;
    const AttentionProblem fp8{DType::e4m3, DType::bf16, dim, dim, true};
    found.push_back({"sm_90a", fp8, choose_schedule(fp8, target::named("sm_90a"), 4096, 4096).schedule});
  }
  const AttentionProblem plain{DType::f16, DType::f16, 64, 64};
  found.push_back({"sm_80", plain, choose_schedule(plain, target::named("sm_80"), 1024, 1024).schedule});
  return found;
}

class Assembled : public testing::TestWithParam<Variant> {};

TEST_P(Assembled, KeepsItsDotsInFlightAndItsValuesInRegisters) {
  const target::Target& target = target::named(GetParam().target);
  SKIP_IF_MISSING(runtime::missing_compiler(target));
  const std::string log = runtime::compile(attention_kernel(GetParam().problem, GetParam().schedule), target).log;
  for (const char* complaint : {"serialized", "injected", "ignored", "warning"})
    EXPECT_THAT(log, Not(HasSubstr(complaint)));
  std::smatch spills;
  ASSERT_TRUE(std::regex_search(log, spills, std::regex(R"((\d+) bytes spill stores)"))) << log;
  // Settled sums are touched so seldom that some may be spilled.
  EXPECT_LE(std::stoi(spills[1]), GetParam().schedule.settle_keys > 0 ? 256 : 64);
}

INSTANTIATE_TEST_SUITE_P(, Assembled, testing::ValuesIn(variants()), [](const auto& info) {
  const AttentionProblem& problem = info.param.problem;
  return std::string(numeric::name(problem.dtype)) + "_" + std::to_string(problem.dim) + "_" +
         std::to_string(info.index);
});

TEST(Schedule, FitsEveryTargetAtEveryHeadDim) {
  for (const char* name : {"sm_90a", "sm_80", "sm_86"}) {
    for (const int dim : {8, 72, 136, 200, 256, 264, 384, 512, 576}) {
      const DType dtype = dim % 128 == 0 || dim == 576 ? DType::f32 : DType::bf16;
      for (const DType each : std::set{dtype, DType::bf16, DType::e4m3}) {
        const AttentionProblem problem{
            .dtype = each, .dim = dim, .dim_v = std::min(dim, 512), .bias = {{DType::f32, true, true}}};
        ir::Kernel kernel =
            attention_kernel(problem, choose_schedule(problem, target::named(name), 4096, 4096).schedule);
        passes::lower(kernel, target::named(name));
        EXPECT_LE(kernel.attributes.count("shared_bytes"), target::named(name).shared_bytes) << name << " " << dim;
      }
    }
  }
}

TEST(Schedule, FitsEveryTargetWithAWideFp8Cache) {
  for (const char* name : {"sm_90a", "sm_80", "sm_86", "gfx1100", "gfx1201", "gfx942", "gfx1250"}) {
    for (const int dim : {448, 576}) {
      const target::Target& target = target::named(name);
      const AttentionProblem problem{
          .dim = dim, .dim_v = std::min(dim, 512), .page_table = DType::i32, .fp8_cache = DType::e4m3};
      ir::Kernel kernel = attention_kernel(problem, choose_schedule(problem, target, 1, 4096).schedule);
      passes::lower(kernel, target);
      EXPECT_LE(kernel.attributes.count("shared_bytes"), target.shared_bytes) << name << " " << dim;
    }
  }
}

TEST(Schedule, SparesHoppersCopyEngineAndFitsWhereRowsStartInTheMiddleOfASector) {
  const target::Target& hopper = target::named("sm_90a");
  for (int dim = 72; dim < 256; dim += 16) {
    for (const auto mid_sector : {Grid::MidSector::odd_heads, Grid::MidSector::odd_rows}) {
      const AttentionProblem problem{.dim = dim, .dim_v = dim};
      const AttentionSchedule schedule =
          choose_schedule(problem, hopper, 4096, 4096, {.mid_sector = mid_sector}).schedule;
      EXPECT_EQ(schedule.shift_odd_heads, mid_sector == Grid::MidSector::odd_heads) << dim;
      EXPECT_TRUE(schedule.shift_odd_heads || schedule.queries == 192 || key_columns(problem, schedule) % 64 == 0)
          << dim;
      ir::Kernel kernel = attention_kernel(problem, schedule);
      EXPECT_NO_THROW(passes::lower(kernel, hopper)) << dim;
    }
  }
  EXPECT_THROW(attention_kernel({.dim = 80, .dim_v = 80}, {.shift_odd_heads = true}), ArgumentError);
}

TEST(Schedule, IgnoresStridesIfInvariantAndShiftsNoParts) {
  const auto chosen = [](const Grid& grid) {
    return choose_schedule({.dim = 72, .dim_v = 72}, target::named("sm_90a"), 200, 4096, grid).schedule;
  };
  for (const auto mid_sector : {Grid::MidSector::odd_heads, Grid::MidSector::odd_rows}) {
    EXPECT_EQ(chosen({.batch_invariant = true, .mid_sector = mid_sector}), chosen({.batch_invariant = true}));
    const AttentionSchedule split = chosen({.most_keys = 4096, .splits = 2, .mid_sector = mid_sector});
    EXPECT_TRUE(split.split_keys && !split.shift_odd_heads && split.queries == 192) << describe(split);
  }
}

TEST(Schedule, IsAmendedInTheWordsThatDescribeIt) {
  const AttentionSchedule amended = amend(AttentionSchedule{}, "keys=80, ping_pong=1");
  EXPECT_EQ(amended, (AttentionSchedule{.keys = 80, .ping_pong = true}));
  EXPECT_EQ(amend(AttentionSchedule{}, describe(amended)), amended);
  for (const char* bad : {"keys", "keys=", "keys=0", "keys=8x", "skew=2", "nothing=1"}) {
    EXPECT_THROW(amend(AttentionSchedule{}, bad), ArgumentError) << bad;
  }
}

}  // namespace
}  // namespace warpkiln::kernels
