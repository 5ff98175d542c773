#include "numeric/element.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

#include "numeric/dtype.h"
#include "numeric/half.h"
#include "numeric/small_float.h"

namespace warpkiln::numeric {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Landmarks {
  DType type;
  std::uint64_t largest_code;
  double largest;
  double least;  ///< Code 1.
  int nans;
};

constexpr std::array<Landmarks, 5> signed_floats{{
    {DType::f16, 0x7BFF, 65504, 0x1p-24, 2046},
    {DType::bf16, 0x7F7F, 255 * 0x1p120, 0x1p-133, 254},
    {DType::e4m3, 0x7E, 448, 0x1p-9, 2},
    {DType::e5m2, 0x7B, 57344, 0x1p-16, 6},
    {DType::e2m1, 7, 6, 0.5, 0},
}};

TEST(Floats, HaveTheirPublishedRangesAndNans) {
  for (const Landmarks& format : signed_floats) {
    SCOPED_TRACE(name(format.type));
    EXPECT_EQ(decode(format.largest_code, format.type), format.largest);
    EXPECT_EQ(decode(1, format.type), format.least);
    int nans = 0;
    for (std::uint64_t code = 0; code < 1U << bits(format.type); ++code)
      nans += std::isnan(decode(code, format.type)) ? 1 : 0;
    EXPECT_EQ(nans, format.nans);
    EXPECT_EQ(std::isnan(round_to(std::nan(""), format.type)), format.nans > 0);
  }
}

TEST(Floats, RoundEveryGapOnceToNearestEven) {
  for (const Landmarks& format : signed_floats) {
    const std::uint64_t sign = 1U << (bits(format.type) - 1);
    for (std::uint64_t code = 0; code < format.largest_code; ++code) {
      const double low = decode(code, format.type);
      const double high = decode(code + 1, format.type);
      const double tie = (low + high) / 2;
      const std::array<std::uint64_t, 5> found{encode(low, format.type), encode(-low, format.type),
                                               encode(std::nextafter(tie, 0), format.type), encode(tie, format.type),
                                               encode(std::nextafter(tie, infinity), format.type)};
      ASSERT_EQ(found, (std::array{code, sign | code, code, code + code % 2, code + 1})) << name(format.type);
      ASSERT_EQ(unit_in_last_place(low, format.type), high - low) << name(format.type);
    }
  }
}

TEST(Floats, OverflowToInfinityOrSaturate) {
  EXPECT_EQ(round_to(65519.999, DType::f16), 65504);
  EXPECT_EQ(round_to(65520, DType::f16), infinity);
  EXPECT_EQ(round_to(-1e300, DType::bf16), -infinity);
  EXPECT_EQ(round_to(infinity, DType::e4m3), 448);
  EXPECT_EQ(round_to(-1e9, DType::e5m2), -57344);
  EXPECT_EQ(decode(0x7C, DType::e5m2), infinity);
  EXPECT_EQ(round_to(7, DType::e2m1), 6);
}

TEST(Floats, TheQuickWaysFromF32AgreeWithTheGeneralOne) {
  for (std::uint64_t word = 0; word >> 32 == 0; word += 40503) {
    const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(word));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(from_f16(to_f16(value))) && std::isnan(from_bf16(to_bf16(value)))) << word;
    } else {
      ASSERT_EQ(to_f16(value), f16_format.encode(value)) << value;
      ASSERT_EQ(to_bf16(value), bf16_format.encode(value)) << value;
    }
  }
}

TEST(Floats, ScalesArePowersOfTwo) {
  for (int code = 0; code < 255; ++code) {
    EXPECT_EQ(decode(code, DType::e8m0), std::ldexp(1, code - 127));
    EXPECT_EQ(encode(std::ldexp(1.25, code - 127), DType::e8m0), code);
  }
  EXPECT_TRUE(std::isnan(decode(255, DType::e8m0)));
}

TEST(Elements, FourBitsShareAByteLowHalfFirst) {
  std::array<std::uint8_t, 2> bytes{};
  store(&bytes[1], 0, DType::e2m1, 0.5);
  store(&bytes[1], 1, DType::e2m1, 1);
  store(&bytes[1], -1, DType::e2m1, -6);
  EXPECT_EQ(bytes, (std::array<std::uint8_t, 2>{0xF0, 0x21}));
  EXPECT_EQ(load(bytes.data(), 3, DType::e2m1), 1);
}

TEST(Elements, IntegersAreExactAtAnyAddress) {
  std::array<char, 9> bytes{};
  store_integer(&bytes[1], 0, DType::i64, -(1L << 62) - 1);
  EXPECT_EQ(load_integer(&bytes[1], 0, DType::i64), -(1L << 62) - 1);
  store_integer(&bytes[1], 1, DType::i32, 1L << 31);
  EXPECT_EQ(load_integer(&bytes[1], 1, DType::i32), -(1L << 31));
  store_integer(bytes.data(), 0, DType::boolean, 256);
  EXPECT_EQ(bytes[0], 1);
  EXPECT_EQ(round_to(-2.9, DType::i32), -2);
  EXPECT_EQ(round_to(300, DType::u8), 255);
  EXPECT_EQ(round_to(-infinity, DType::i64), -0x1p63);
  EXPECT_EQ(round_to(std::nan(""), DType::i32), 0);
}

}  // namespace
}  // namespace warpkiln::numeric
