#include "ir/text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <limits>
#include <random>

#include "ir/builder.h"
#include "ir/examples.h"
#include "ir/verify.h"
#include "warpkiln/error.h"

namespace warpkiln::ir {
namespace {

using testing::HasSubstr;

std::string error_of(std::string_view text) {
  try {
    parse(text);
  } catch (const ArgumentError& error) {
    return error.what();
  }
  return "no error";
}

Attribute round_trip(const Attribute& value) {
  return parse(print(Kernel{.name = "k", .attributes = {{"a", value}}})).attributes.entries().at(0).second;
}

std::string nested(int depth) {
  std::string text = "tile kernel k() {\n";
  for (int level = 0; level < depth; ++level) text += "once {\n";
  for (int level = 0; level < depth; ++level) text += "yield\n}\n";
  return text + "}\n";
}

TEST(Text, PrintsWhatItRead) {
  for (const std::string_view text : examples) EXPECT_EQ(print(parse(text)), text);
}

TEST(Text, NamesCommentsAndSpacingAreFree) {
  const Kernel kernel = parse(
      "// A comment.\r\n\n#row=lanes(0,1)\n#same = lanes (0,1)\nasync kernel k(%n:i32,\n %x : f32){ // Another.\n\n"
      "\t%wide=broadcast %x:f32[1x2]#row\r\n%too = broadcast %n : i32[1 x 2] #same\n}");
  EXPECT_EQ(print(kernel),
            "#0 = lanes (0,1)\n"
            "async kernel k(%0: i32, %1: f32) {\n"
            "  %2 = broadcast %1 : f32[1x2] #0\n"
            "  %3 = broadcast %0 : i32[1x2] #0\n"
            "}\n");
}

TEST(Text, KeepsEveryBitOfANumber) {
  using Limits = std::numeric_limits<double>;
  std::vector<double> reals{0.0,
                            -0.0,
                            1.0,
                            0.1,
                            1e15,
                            1e16,
                            -1e300,
                            Limits::denorm_min(),
                            Limits::max(),
                            Limits::infinity(),
                            -Limits::infinity(),
                            Limits::quiet_NaN(),
                            -Limits::quiet_NaN()};
  std::mt19937_64 engine(1);
  for (int count = 0; count < 5000; ++count) reals.push_back(std::bit_cast<double>(engine()));
  for (const double real : reals) {
    ASSERT_EQ(std::bit_cast<std::uint64_t>(std::get<double>(round_trip(real))), std::bit_cast<std::uint64_t>(real));
  }
  const Integers extremes{std::numeric_limits<std::int64_t>::min(), 0, std::numeric_limits<std::int64_t>::max()};
  for (const std::int64_t integer : extremes) EXPECT_EQ(round_trip(integer), Attribute(integer));
  EXPECT_EQ(round_trip(extremes), Attribute(extremes));
  EXPECT_EQ(round_trip(Integers{}), Attribute(Integers{}));
}

TEST(Text, KeepsEveryByteOfAStringOrAName) {
  std::string bytes = "// \\22 ";
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  for (const std::string& text : {bytes, std::string(), std::string("\\"), std::string("align"), std::string("1st")}) {
    const Kernel kernel{.name = text, .attributes = {{text, text}}};
    const Kernel again = parse(print(kernel));
    EXPECT_EQ(again.name, text);
    EXPECT_TRUE(again.attributes == kernel.attributes);
  }
}

TEST(Text, PointsOutAnOpOfABrokenKernel) {
  Kernel kernel{.name = "k"};
  Builder builder(kernel, kernel.body);
  builder.value(Opcode::add, scalar_type(DType::i32), {builder.integer(1), Value{99}});
  EXPECT_THAT(print(kernel, &kernel.body.ops[1]), HasSubstr("  %1 = add %0, %undefined : i32  // <-- here\n"));
}

TEST(Text, SaysWhereAndWhatIsWrong) {
  const auto in_body = [](const std::string& line) { return error_of("tile kernel k(%a: i32) {\n" + line + "\n}\n"); };
  EXPECT_EQ(error_of(""), "line 1, column 1: expected `tile kernel`, `async kernel` or `lane kernel`");
  EXPECT_EQ(error_of("tile kernel k() {\n"), "line 2, column 1: expected `}`");
  EXPECT_EQ(error_of("tile kernel k() {\n}\n}"), "line 3, column 1: expected nothing after the kernel");
  EXPECT_EQ(error_of("#a = lanes\n#a = lanes\n"), "line 2, column 1: #a is defined twice");
  EXPECT_EQ(error_of("#a = lanes (0,1), registers (1,0)\n"),
            "line 1, column 19: expected registers, lanes, warps, offsets or padding, in that order");
  EXPECT_EQ(in_body("%b = twirl %a : i32"), "line 2, column 6: there is no op named `twirl`");
  EXPECT_EQ(in_body("%b = negate %b : i32"), "line 2, column 13: %b is not defined");
  EXPECT_EQ(in_body("%a = negate %a : i32"), "line 2, column 1: %a is defined twice");
  EXPECT_EQ(in_body("%b = negate %a"), "line 2, column 15: expected `:`");
  EXPECT_EQ(in_body("%b = negate %a : i33"), "line 2, column 18: expected a type");
  EXPECT_EQ(in_body("%b = negate %a : i32 #c"), "line 2, column 22: #c is not defined");
  EXPECT_EQ(in_body("%b = negate %a : i32[4294967296]"), "line 2, column 22: the number is out of range");
  EXPECT_EQ(in_body("sync : i32"), "line 2, column 6: expected the end of the line");
  EXPECT_EQ(in_body("sync a=1 a=1"), "line 2, column 10: the attribute is given twice");
  EXPECT_EQ(in_body("sync a=1e999"), "line 2, column 8: the number is out of range");
  EXPECT_EQ(in_body("sync a=b"), "line 2, column 8: expected a number, a string or a list");
  EXPECT_EQ(in_body("sync a=nan(0)"), "line 2, column 8: these are not the bits of a NaN");
  EXPECT_EQ(in_body("sync a=\"b"), "line 2, column 8: the string does not end on its line");
  EXPECT_EQ(in_body("sync a=\"\\2\""), "line 2, column 9: expected two hexadecimal digits after the backslash");
  EXPECT_THROW(parse_layout("lanes (0,1) junk"), ArgumentError);
}

TEST(Text, LimitsNestingAndAttributes) {
  Kernel deepest = parse(nested(max_nesting));
  EXPECT_EQ(print(parse(print(deepest))), print(deepest));
  EXPECT_THAT(error_of(nested(max_nesting + 1)), HasSubstr("regions are nested more than 256 deep"));
  EXPECT_THAT(error_of(nested(100000)), HasSubstr("regions are nested more than 256 deep"));

  std::string attributes;
  for (int count = 0; count < 257; ++count) attributes += " a" + std::to_string(count) + "=0";
  EXPECT_THAT(error_of("tile kernel k()" + attributes), HasSubstr("there are more than 256 attributes"));
}

TEST(Text, DamagedTextIsRefusedOrReadsBack) {
  std::mt19937 engine(1);
  int read = 0;
  for (int trial = 0; trial < 6000; ++trial) {
    const std::string_view whole = examples.at(trial % examples.size());
    std::string text(whole);
    text.replace(engine() % text.size(), engine() % 3, whole.substr(engine() % whole.size(), engine() % 3));
    if (error_of(text) != "no error") continue;
    ++read;
    const Kernel kernel = parse(text);
    const Kernel again = parse(print(kernel));
    ASSERT_EQ(print(again), print(kernel));
    ASSERT_EQ(verify(again), verify(kernel));
  }
  EXPECT_GT(read, 500);
}

}  // namespace
}  // namespace warpkiln::ir
