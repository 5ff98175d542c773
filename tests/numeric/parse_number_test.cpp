#include "support/parse_number.h"

#include <gtest/gtest.h>

namespace warpkiln {
namespace {

TEST(ParseNumber, TakesOnlyAWholeDecimalNumberThatFits) {
  EXPECT_EQ(parse_number<int>("-010"), -10);
  EXPECT_EQ(parse_number<double>("2.5e1"), 25.0);
  for (const char* text : {"", " 1", "1 ", "1.0", "0x10", "+1", "2147483648"})
    EXPECT_EQ(parse_number<int>(text), std::nullopt) << text;
}

}  // namespace
}  // namespace warpkiln
