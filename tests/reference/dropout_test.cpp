// Every device is held to the reference's pattern, so its statistics are tested here once.
#include <gtest/gtest.h>

#include <cmath>

#include "reference/row_rules.h"

namespace warpkiln::reference {
namespace {

constexpr int side = 256;

struct Place {
  std::int64_t seed = 1, batch = 0, head = 0, query = 0, key = 0;
};

/// Whether each weight of a square is kept, from its corner on.
std::vector<bool> kept_from(const Place& corner, double dropout) {
  const AttentionOptions options{.dropout = dropout, .seed = corner.seed};
  const Functions none;
  std::vector<bool> kept;
  for (int row = 0; row < side; ++row) {
    const RowRules rules(options, none, {corner.batch, corner.head, corner.query + row}, 1, 1);
    for (int column = 0; column < side; ++column) kept.push_back(rules.dropout_factor(corner.key + column) != 0);
  }
  return kept;
}

double five_deviations(double chance, double draws) { return 5 * std::sqrt(chance * (1 - chance) / draws); }

TEST(Dropout, KeepsItsShareInAllAndInEachRowAndColumn) {
  for (const double dropout : {0.001, 0.1, 0.5, 0.9}) {
    const std::vector<bool> kept = kept_from({}, dropout);
    double all = 0;
    for (int line = 0; line < side; ++line) {
      double in_row = 0;
      double in_column = 0;
      for (int step = 0; step < side; ++step) {
        in_row += kept[line * side + step] ? 1.0 / side : 0;
        in_column += kept[step * side + line] ? 1.0 / side : 0;
      }
      all += in_row / side;
      EXPECT_NEAR(in_row, 1 - dropout, five_deviations(dropout, side) + 2.0 / side);
      EXPECT_NEAR(in_column, 1 - dropout, five_deviations(dropout, side) + 2.0 / side);
    }
    EXPECT_NEAR(all, 1 - dropout, five_deviations(dropout, side * side));
  }
}

TEST(Dropout, AStepAlongAnyAxisGivesIndependentDraws) {
  const std::vector<bool> origin = kept_from({}, 0.5);
  for (const Place& moved : {Place{.seed = 2}, Place{.seed = 1 + (std::int64_t{1} << 32)}, Place{.batch = 1},
                             Place{.head = 1}, Place{.query = 1}, Place{.key = 1}, Place{.query = 1, .key = 1},
                             Place{.key = 2}, Place{.key = 65536}, Place{.query = 65536}, Place{.key = 1 << 30}}) {
    const std::vector<bool> kept = kept_from(moved, 0.5);
    double same = 0;
    for (std::size_t index = 0; index < kept.size(); ++index) same += kept[index] == origin[index] ? 1 : 0;
    EXPECT_NEAR(same / (side * side), 0.5, five_deviations(0.5, side * side))
        << moved.seed << " " << moved.batch << " " << moved.head << " " << moved.query << " " << moved.key;
  }
}

}  // namespace
}  // namespace warpkiln::reference
