#include "layout/layout.h"

#include <gtest/gtest.h>

#include <set>

#include "layout/examples.h"
#include "warpkiln/error.h"

namespace warpkiln::layout {
namespace {

using ir::parse_layout;

std::vector<Point> all_elements(const Layout& layout) {
  std::vector<Point> elements;
  for_each_place(layout,
                 [&](int index, int lane, int warp) { elements.push_back(element_at(layout, index, lane, warp)); });
  return elements;
}

/// What a lane holds modulo `extents`, in order and without repetition.
std::vector<Point> distinct_in_lane(const Layout& layout, int lane, int warp, Point extents) {
  std::vector<Point> held;
  for (int index = 0; index < layout.registers.size(); ++index) {
    const Point element = element_at(layout, index, lane, warp);
    const Point wrapped{element[0] % extents[0], element[1] % extents[1]};
    if (std::find(held.begin(), held.end(), wrapped) == held.end()) held.push_back(wrapped);
  }
  return held;
}

template <typename Check>
void for_random_layouts(const Check& check) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    RandomLayouts random(seed);
    const Point extents = random.extents();
    const Layout layout = random.in_four_warps(extents);
    SCOPED_TRACE(ir::print(layout));
    check(layout, extents, random);
  }
}

TEST(Layout, WorksTheHeadersExample) {
  const Layout layout = accumulator(1, 24);
  EXPECT_EQ(element_at(layout, 6, 5, 0), (Point{9, 10}));
  EXPECT_EQ(atom_shape(layout), (Point{16, 8}));
  EXPECT_EQ(shape(layout), (Point{16, 24}));
  EXPECT_EQ(layout.registers.size(), 12);
}

TEST(Layout, TheAccumulatorIsTheFragmentMapOfPtx) {
  const Layout layout = accumulator(12, 80);
  for_each_place(layout, [&](int r, int lane, int warp) {
    ASSERT_EQ(element_at(layout, r, lane, warp),
              (Point{16 * warp + lane / 4 + 8 * (r / 2 % 2), 8 * (r / 4) + 2 * (lane % 4) + r % 2}));
  });
}

TEST(Layout, SwizzlesAsTheHardwareDoes) {
  constexpr int rows = 24;
  for (const int width : {16, 32, 64, 128}) {
    for (const int bytes : {1, 2, 4}) {
      const int columns = 3 * width / bytes;
      const Layout layout = swizzled({rows, columns}, bytes, width);
      ASSERT_EQ(find_flaw(layout), std::nullopt);
      ASSERT_EQ(footprint(layout), rows * columns);
      for (int element = 0; element < rows * columns; ++element) {
        const Point point{element / columns, element % columns};
        const int x = point[1] * bytes;
        const int plain = x / width * rows * width + point[0] * width + x % width;
        const int address = plain ^ ((plain >> 7 & (width / 16 - 1)) << 4);
        ASSERT_EQ(offset_of(layout, point) * bytes, address);
        ASSERT_EQ(layout.offsets.at(address / bytes), point);
        ASSERT_EQ(offset_of(transpose(layout), {point[1], point[0]}) * bytes, address);
      }
    }
  }
}

TEST(Layout, SwizzlesWholeAtoms) {
  EXPECT_EQ(shape(swizzled({3, 40}, 2, 64)), (Point{8, 64}));
  EXPECT_THROW(swizzled({8, 64}, 2, 48), InternalError);
}

TEST(Layout, PadsAfterEachAtom) {
  const Layout layout = parse_layout("offsets (0,1) (0,2) 3x(1,0), padding 1");
  EXPECT_EQ(offset_of(layout, {2, 3}), 13);
  EXPECT_EQ(footprint(layout), 15);
}

TEST(Layout, EquivalenceIgnoresHowItIsWritten) {
  const auto same = [](const char* first, const char* second) {
    return equivalent(parse_layout(first), parse_layout(second));
  };
  EXPECT_TRUE(same("registers (0,1) (0,2) 3x(0,4)", "registers 3x(0,1) 1x(5,0) 4x(0,3)"));
  EXPECT_TRUE(same("warps (0,0) (0,0)", "warps 4x(0,0)"));
  EXPECT_FALSE(same("registers (0,1) (0,2)", "registers (0,2) (0,1)"));
  EXPECT_FALSE(same("registers (0,1)", "lanes (0,1)"));
  EXPECT_FALSE(same("warps 4x(0,0)", "warps 8x(0,0)"));
  EXPECT_FALSE(same("registers (0,3) (0,6), lanes (0,1)", "registers 4x(0,3), lanes (0,1)"));
  EXPECT_FALSE(same("offsets (0,1) 2x(0,2), padding 1", "offsets 4x(0,1), padding 1"));
}

TEST(Layout, SlicesOfAccumulatorsAgreeWhateverTheirWidth) {
  const Layout rows = fold(accumulator(8, 80), {128, 1});
  EXPECT_EQ(rows, parse_layout("registers (8,0), lanes (0,0) (0,0) (1,0) (2,0) (4,0), warps 8x(16,0)"));
  for (const int width : {1, 2, 8, 16}) {
    EXPECT_TRUE(equivalent(fold(accumulator(8, 80), {128, width}), fold(accumulator(8, 256), {128, width})));
  }
  EXPECT_EQ(fold(accumulator(8, 80), {1, 80}),
            parse_layout("registers (0,1) 10x(0,8), lanes (0,2) (0,4) (0,0) (0,0) (0,0), warps 8x(0,0)"));
  EXPECT_EQ(fold(accumulator(12, 8), {48, 8}).warps, parse_layout("warps 3x(16,0) 4x(0,0)").warps);
}

TEST(Layout, RefusesAFoldThatItCannotSay) {
  EXPECT_TRUE(can_fold(accumulator(4, 80), {64, 40}));
  for (const int width : {0, 5, 20, 32}) EXPECT_FALSE(can_fold(accumulator(4, 80), {64, width})) << width;
  EXPECT_THROW(fold(accumulator(4, 80), {64, 5}), InternalError);
}

TEST(Layout, LengthensRunsAsFarAsALanesRegistersAllow) {
  EXPECT_EQ(run_length(accumulator(4, 64)), 2);
  EXPECT_EQ(run_length(transpose(accumulator(4, 64))), 1);
  EXPECT_EQ(
      with_longer_runs(accumulator(4, 64), 8),
      parse_layout("registers (0,1) (0,2) (0,4) (8,0) 2x(0,32), lanes (0,8) (0,16) (1,0) (2,0) (4,0), warps 4x(16,0)"));
  EXPECT_EQ(run_length(with_longer_runs(accumulator(4, 80), 8)), 8);
  EXPECT_EQ(run_length(with_longer_runs(accumulator(4, 24), 8)), 4);
  EXPECT_EQ(with_longer_runs(accumulator(4, 64), 2), accumulator(4, 64));
}

TEST(Layout, NamesItsFlaw) {
  const auto flaw = [](const char* text) { return find_flaw(parse_layout(text)).value_or("none"); };
  EXPECT_EQ(flaw("registers (0,-1)"), "a basis, count or step is out of range");
  EXPECT_EQ(flaw("warps 0x(1,0)"), "a basis, count or step is out of range");
  EXPECT_EQ(flaw("warps 65536x(0,0) 65536x(0,0)"), "a basis, count or step is out of range");
  EXPECT_EQ(flaw("registers (0,2)"), "the bases leave holes in the atom");
  EXPECT_EQ(flaw("registers (0,1) 3x(0,4)"), "the repeats do not lay atoms edge to edge");
  EXPECT_EQ(flaw("registers 2x(1,1)"), "the repeats do not lay atoms edge to edge");
  EXPECT_EQ(flaw("registers 65536x(0,0), warps 65536x(0,0)"), "there are too many places");
  EXPECT_EQ(flaw("registers (0,1), padding 1"), "only shared memory has padding");
  EXPECT_EQ(flaw("lanes (0,1), offsets (1,0)"), "offsets do not go with registers, lanes or warps");
  EXPECT_EQ(flaw("offsets (0,1) (0,1)"), "shared memory holds copies");
  EXPECT_EQ(flaw("offsets (0,1), padding -1"), "the padding is out of range");
}

TEST(LayoutLaws, EveryElementHasAPlace) {
  for_random_layouts([](const Layout& layout, Point extents, RandomLayouts&) {
    ASSERT_EQ(find_flaw(layout), std::nullopt);
    ASSERT_EQ(shape(layout), extents);
    const std::vector<Point> elements = all_elements(layout);
    const std::set<Point> distinct(elements.begin(), elements.end());
    ASSERT_EQ(length(distinct), extents[0] * extents[1]);
    ASSERT_EQ(*distinct.rbegin(), (Point{extents[0] - 1, extents[1] - 1}));
    ASSERT_EQ(parse_layout(ir::print(layout)), layout);
  });
}

TEST(LayoutLaws, EquivalentMeansTheSameElementInEachPlace) {
  int alike = 0;
  for (unsigned seed = 0; seed < 4000; ++seed) {
    RandomLayouts random(seed);
    const Point extents{1 + random.below(2), 1 + random.below(4)};
    const Layout first = random.in_one_warp(extents);
    const Layout second = random.in_one_warp(extents);
    const bool same = all_elements(first) == all_elements(second);
    ASSERT_EQ(equivalent(first, second), same) << ir::print(first) << " and " << ir::print(second);
    alike += same && first != second ? 1 : 0;
  }
  EXPECT_GT(alike, 100);
}

TEST(LayoutLaws, TransposingExchangesCoordinates) {
  for_random_layouts([](const Layout& layout, Point, RandomLayouts&) {
    std::vector<Point> exchanged = all_elements(layout);
    for (Point& element : exchanged) std::swap(element[0], element[1]);
    ASSERT_EQ(all_elements(transpose(layout)), exchanged);
    ASSERT_EQ(transpose(transpose(layout)), layout);
  });
}

TEST(LayoutLaws, FoldingWrapsEachLanesElementsAndKeepsTheirOrder) {
  for_random_layouts([](const Layout& layout, Point extents, RandomLayouts& random) {
    const int axis = random.below(2);
    Point smaller = extents;
    do {
      smaller[axis] = 1 + random.below(extents[axis]);
    } while (extents[axis] % smaller[axis] != 0 || !can_fold(layout, smaller));
    const Layout folded = fold(layout, smaller);
    ASSERT_EQ(find_flaw(folded), std::nullopt);
    ASSERT_EQ(shape(folded), smaller);
    const int lane = random.below(32);
    const int warp = random.below(4);
    const std::vector<Point> expected = distinct_in_lane(layout, lane, warp, smaller);
    ASSERT_EQ(distinct_in_lane(folded, lane, warp, extents), expected);
    ASSERT_EQ(folded.registers.size(), length(expected));

    ASSERT_TRUE(equivalent(transpose(folded), fold(transpose(layout), {smaller[1], smaller[0]})));
    smaller[axis] = 1;
    ASSERT_TRUE(equivalent(fold(folded, smaller), fold(layout, smaller)));
  });
}

TEST(LayoutLaws, LongerRunsAreRuns) {
  for_random_layouts([](const Layout& layout, Point extents, RandomLayouts& random) {
    const Layout longer = with_longer_runs(layout, 2 << random.below(4));
    ASSERT_EQ(find_flaw(longer), std::nullopt);
    ASSERT_EQ(shape(longer), extents);
    ASSERT_EQ(longer.warps, layout.warps);
    ASSERT_EQ(longer.registers.size(), layout.registers.size());
    const int run = run_length(longer);
    ASSERT_GE(run, run_length(layout));
    for_each_place(longer, [&](int index, int lane, int warp) {
      const Point first = element_at(longer, index - index % run, lane, warp);
      ASSERT_EQ(first[1] % run, 0);
      ASSERT_EQ(element_at(longer, index, lane, warp), (Point{first[0], first[1] + index % run}));
    });
  });
}

}  // namespace
}  // namespace warpkiln::layout
