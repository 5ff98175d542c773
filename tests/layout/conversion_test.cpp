#include "layout/conversion.h"

#include <gtest/gtest.h>

#include <bit>

#include "layout/cost.h"
#include "layout/examples.h"

namespace warpkiln::layout {
namespace {

/// By lane, then register.
using Warp = std::vector<std::vector<Point>>;

Warp contents(const Layout& layout, int warp) {
  Warp lanes(layout.lanes.size());
  for (int lane = 0; lane < length(lanes); ++lane) {
    for (int index = 0; index < layout.registers.size(); ++index) {
      lanes[lane].push_back(element_at(layout, index, lane, warp));
    }
  }
  return lanes;
}

std::vector<Point> renamed(const std::vector<Point>& list, const std::vector<int>& from) {
  std::vector<Point> result;
  result.reserve(from.size());
  for (const int index : from) result.push_back(list.at(index));
  return result;
}

/// What `lane` holds after the step, by the words of conversion.h alone.
std::vector<Point> after(const Step& step, const Warp& warp, int lane, int per_word) {
  if (const auto* rename = std::get_if<Rename>(&step)) return renamed(warp[lane], rename->from);
  if (const auto* rename = std::get_if<RenameInSomeLanes>(&step)) {
    EXPECT_EQ(rename->from.size(), warp[lane].size());
    const bool odd = std::popcount(static_cast<unsigned>(lane & rename->lane_mask)) % 2 == 1;
    return odd ? renamed(warp[lane], rename->from) : warp[lane];
  }
  const auto& shuffle = std::get<Shuffle>(step);
  EXPECT_EQ(length(shuffle.lane_xor) * per_word, length(warp[lane]));
  int source = 0;
  for (int bit = 0; bit < length(shuffle.lane_bases); ++bit) source ^= (lane >> bit & 1) * shuffle.lane_bases[bit];
  std::vector<Point> taken = warp[lane];
  for (int index = 0; index < length(taken); ++index) {
    taken[index] = warp.at(source ^ shuffle.lane_xor.at(index / per_word))[index];
  }
  return taken;
}

void expect_runs_together(const Layout& held, const Layout& staging, int element_bits) {
  const int run = std::min(run_length(held), 128 / element_bits);
  for_each_place(held, [&](int index, int lane, int warp) {
    const int first = offset_of(staging, element_at(held, index - index % run, lane, warp));
    ASSERT_EQ(first % run, 0);
    ASSERT_EQ(offset_of(staging, element_at(held, index, lane, warp)), first + index % run);
  });
}

/// Plans a conversion, runs the plan on a model of each warp, and returns its cost.
Cost convert(const Layout& from, const Layout& to, int element_bits) {
  SCOPED_TRACE(ir::print(from) + " -> " + ir::print(to) + ", bits " + std::to_string(element_bits));
  const Plan plan = plan_conversion(from, to, element_bits);
  if (plan.staging) {
    EXPECT_TRUE(plan.steps.empty());
    EXPECT_EQ(find_flaw(*plan.staging), std::nullopt);
    EXPECT_EQ(shape(*plan.staging), shape(to));
    expect_runs_together(from, *plan.staging, element_bits);
    expect_runs_together(to, *plan.staging, element_bits);
    return cost_of(plan, from, to, element_bits);
  }
  for (int warp = 0; warp < to.warps.size(); ++warp) {
    Warp lanes = contents(from, warp);
    for (const Step& step : plan.steps) {
      const Warp before = lanes;
      for (int lane = 0; lane < length(lanes); ++lane)
        lanes[lane] = after(step, before, lane, std::max(32 / element_bits, 1));
    }
    EXPECT_TRUE(lanes == contents(to, warp)) << "warp " << warp;
  }
  return cost_of(plan, from, to, element_bits);
}

TEST(Conversion, EquivalentLayoutsNeedNoSteps) {
  const Layout as_bases =
      ir::parse_layout("registers (0,1) (8,0) (0,8), lanes (0,2) (0,4) (1,0) (2,0) (4,0), warps (16,0)");
  const Plan plan = plan_conversion(accumulator(2, 16), as_bases, 16);
  EXPECT_TRUE(plan.steps.empty());
  EXPECT_FALSE(plan.staging);
}

TEST(Conversion, ReorderedRegistersAreRenamed) {
  const Layout from = ir::parse_layout("registers (0,1) (1,0), lanes (2,0)");
  const Layout to = ir::parse_layout("registers (1,0) (0,1), lanes (2,0)");
  const Plan plan = plan_conversion(from, to, 16);
  ASSERT_EQ(plan.steps.size(), 1);
  EXPECT_EQ(std::get<Rename>(plan.steps[0]).from, (std::vector{0, 2, 1, 3}));
  EXPECT_EQ(convert(from, to, 16).permutes, 2);
  EXPECT_EQ(convert(from, to, 32).permutes, 0);
}

TEST(Conversion, TwoLanesTransposeWithOneShuffle) {
  const Layout rows = ir::parse_layout("registers (0,1), lanes (1,0)");
  const Cost cost = convert(rows, transpose(rows), 32);
  EXPECT_EQ(cost.shuffles, 1);
  EXPECT_EQ(cost.selects, 4);
}

TEST(Conversion, ALaneThatHoldsACopyOnlySelects) {
  const Cost cost = convert(ir::parse_layout("registers (0,1), lanes (0,0)"), ir::parse_layout("lanes (0,1)"), 32);
  EXPECT_EQ(cost.shuffles, 0);
  EXPECT_EQ(cost.stores.instructions, 0);
}

TEST(Conversion, AnAccumulatorReachesWideStoresWithThreeShufflesInFourWords) {
  for (const int columns : {32, 64, 96, 128, 256}) {
    const Layout from = accumulator(8, columns);
    const Cost cost = convert(from, with_longer_runs(from, 8), 16);
    const int groups = from.registers.size() / 8;
    EXPECT_EQ(cost.shuffles, 3 * groups);
    EXPECT_EQ(cost.selects, 16 * groups);
    EXPECT_EQ(cost.permutes, 0);
  }
}

TEST(Conversion, OtherWidthsOfAccumulatorStayWithinTheWarp) {
  for (const int columns : {8, 16, 24, 40, 80, 176}) {
    const Layout from = accumulator(12, columns);
    const Cost cost = convert(from, with_longer_runs(from, 8), 16);
    EXPECT_GT(cost.shuffles, 0);
    EXPECT_LE(cost.shuffles, from.registers.size() / 2);
    EXPECT_EQ(cost.permutes, 0);
  }
}

// By hand, 16 columns take as many shuffles and permutes, and 2 selects less by giving lanes their own permutes.
TEST(Conversion, AnAccumulatorBecomesAnFp8OperandWithTwoShufflesIn16Columns) {
  const Layout operand = ir::parse_layout(
      "registers (0,1) (0,2) (8,0) (0,16) 3x(0,32), lanes (0,4) (0,8) (1,0) (2,0) (4,0), warps 4x(16,0)");
  const Cost cost = convert(accumulator(4, 96), operand, 8);
  EXPECT_EQ(cost.shuffles, 2 * 6);
  EXPECT_EQ(cost.permutes, 2 * 6);
  EXPECT_EQ(cost.selects, 4 * 6);
}

TEST(Conversion, ATransposeAcrossWarpsIsStagedWithoutConflicts) {
  for (const int bits : {8, 16, 32, 64}) {
    const Cost cost = convert(accumulator(4, 64), transpose(accumulator(4, 64)), bits);
    EXPECT_EQ(cost.stores.instructions, 16);
    EXPECT_EQ(cost.loads.instructions, 32);
    EXPECT_EQ(cost.stores.bank_conflicts + cost.loads.bank_conflicts, 0) << bits;
  }
}

TEST(Conversion, CountsTheConflictsThatSwizzlingAndPaddingRemove) {
  // Eight rows of 128 bytes put each of a quad's words in one bank.
  Layout plain = ir::parse_layout("offsets (0,1) (0,2) (0,4) (0,8) (0,16) (0,32) 16x(1,0)");
  const Layout held = accumulator(1, 64);
  EXPECT_EQ(access_cost(held, plain, 16).instructions, 16);
  EXPECT_EQ(access_cost(held, plain, 16).bank_conflicts, 16 * 7);
  EXPECT_EQ(access_cost(held, swizzled({16, 64}, 2, 128), 16).bank_conflicts, 0);
  plain.padding = 8;
  EXPECT_EQ(access_cost(held, plain, 16).bank_conflicts, 0);
}

TEST(Conversion, AnyTwoLayoutsOfOneWarpNeedNoSharedMemory) {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    RandomLayouts random(seed);
    const Point extents = random.extents();
    const Layout from = random.in_one_warp(extents);
    const Layout to = random.in_one_warp(extents);
    const Cost cost = convert(from, to, 4 << random.below(4));
    ASSERT_EQ(cost.stores.instructions, 0) << ir::print(from) << " -> " << ir::print(to);
    ASSERT_LE(cost.shuffles, to.registers.size());
  }
}

TEST(Conversion, PlansAcrossWarpsAreRightAndRarelyConflict) {
  int instructions = 0;
  int conflicts = 0;
  for (unsigned seed = 0; seed < 500; ++seed) {
    RandomLayouts random(seed);
    const Point extents = random.extents();
    const Layout from = random.in_four_warps(extents);
    const Layout to = random.in_four_warps(extents);
    const Cost cost = convert(from, to, 8 << random.below(4));
    instructions += cost.stores.instructions + cost.loads.instructions;
    conflicts += cost.stores.bank_conflicts + cost.loads.bank_conflicts;
  }
  EXPECT_GT(instructions, 1000);
  EXPECT_LT(conflicts, instructions / 20);
}

}  // namespace
}  // namespace warpkiln::layout
