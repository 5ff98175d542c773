#include "numeric/element.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "numeric/dtype.h"
#include "numeric/half.h"
#include "numeric/small_float.h"

namespace warpkiln::numeric {
namespace {

constexpr int e8m0_bias = 127;
constexpr std::uint64_t e8m0_nan = 0xFF;

/// The nearest power of two.
std::uint64_t encode_e8m0(double value) {
  if (std::isnan(value) || value < 0) return e8m0_nan;
  const double clamped = std::clamp(value, 0x1p-127, 0x1p127);
  const int exponent = std::ilogb(clamped);
  const int code = exponent + e8m0_bias;
  const double halfway = std::ldexp(1.5, exponent);
  const bool up = clamped > halfway || (clamped == halfway && code % 2 == 1);
  return static_cast<std::uint64_t>(up ? code + 1 : code);
}

template <typename Integer>
std::uint64_t encode_integer(double value) {
  using Limits = std::numeric_limits<Integer>;
  Integer result = 0;
  if (value >= static_cast<double>(Limits::max())) {
    result = Limits::max();
  } else if (!std::isnan(value)) {
    result = static_cast<Integer>(std::max(value, static_cast<double>(Limits::min())));
  }
  return static_cast<std::make_unsigned_t<Integer>>(result);
}

template <typename Float>
double spacing_at(double magnitude) {
  const auto value = static_cast<Float>(magnitude);
  return std::nextafter(value, std::numeric_limits<Float>::infinity()) - value;
}

template <typename Word>
Word read(const void* data, std::int64_t index) {
  Word word = 0;
  std::memcpy(&word, static_cast<const char*>(data) + index * std::int64_t{sizeof word}, sizeof word);
  return word;
}

template <typename Word>
void write(void* data, std::int64_t index, std::uint64_t code) {
  const auto word = static_cast<Word>(code);
  std::memcpy(static_cast<char*>(data) + index * std::int64_t{sizeof word}, &word, sizeof word);
}

}  // namespace

double decode(std::uint64_t code, DType type) {
  const auto word = static_cast<std::uint32_t>(code);
  const auto byte = static_cast<std::uint8_t>(code);
  switch (type) {
    case DType::f64: return std::bit_cast<double>(code);
    case DType::f32: return std::bit_cast<float>(word);
    case DType::f16: return from_f16(static_cast<std::uint16_t>(code));
    case DType::bf16: return from_bf16(static_cast<std::uint16_t>(code));
    case DType::e4m3: return e4m3_format.decode(word);
    case DType::e5m2: return e5m2_format.decode(word);
    case DType::e2m1: return e2m1_format.decode(word);
    case DType::e8m0:
      return byte == e8m0_nan ? std::numeric_limits<double>::quiet_NaN() : std::ldexp(1.0, byte - e8m0_bias);
    case DType::u8: return byte;
    case DType::i32: return static_cast<std::int32_t>(code);
    case DType::i64: return static_cast<double>(static_cast<std::int64_t>(code));
    case DType::boolean: break;
  }
  return byte != 0 ? 1 : 0;
}

std::uint64_t encode(double value, DType type) {
  switch (type) {
    case DType::f64: return std::bit_cast<std::uint64_t>(value);
    case DType::f32: return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    case DType::f16: return to_f16(value);
    case DType::bf16: return to_bf16(value);
    case DType::e4m3: return e4m3_format.encode(value);
    case DType::e5m2: return e5m2_format.encode(value);
    case DType::e2m1: return e2m1_format.encode(value);
    case DType::e8m0: return encode_e8m0(value);
    case DType::u8: return encode_integer<std::uint8_t>(value);
    case DType::i32: return encode_integer<std::int32_t>(value);
    case DType::i64: return encode_integer<std::int64_t>(value);
    case DType::boolean: break;
  }
  return value != 0 ? 1 : 0;
}

double unit_in_last_place(double magnitude, DType type) {
  switch (type) {
    case DType::f64: return spacing_at<double>(magnitude);
    case DType::f32: return spacing_at<float>(magnitude);
    case DType::f16: return f16_format.spacing_at(magnitude);
    case DType::bf16: return bf16_format.spacing_at(magnitude);
    case DType::e4m3: return e4m3_format.spacing_at(magnitude);
    case DType::e5m2: return e5m2_format.spacing_at(magnitude);
    case DType::e2m1: return e2m1_format.spacing_at(magnitude);
    case DType::e8m0: return round_to(magnitude, type);
    default: return 1;
  }
}

std::uint64_t load_code(const void* data, std::int64_t index, DType type) {
  switch (bits(type)) {
    case 4: return (read<std::uint8_t>(data, index >> 1) >> (4 * (index & 1))) & 0xFU;
    case 8: return read<std::uint8_t>(data, index);
    case 16: return read<std::uint16_t>(data, index);
    case 32: return read<std::uint32_t>(data, index);
    default: return read<std::uint64_t>(data, index);
  }
}

void store_code(void* data, std::int64_t index, DType type, std::uint64_t code) {
  switch (bits(type)) {
    case 4: {
      const std::int64_t shift = 4 * (index & 1);
      const std::uint64_t neighbour = read<std::uint8_t>(data, index >> 1) & (0xF0U >> shift);
      write<std::uint8_t>(data, index >> 1, neighbour | ((code & 0xF) << shift));
      break;
    }
    case 8: write<std::uint8_t>(data, index, code); break;
    case 16: write<std::uint16_t>(data, index, code); break;
    case 32: write<std::uint32_t>(data, index, code); break;
    default: write<std::uint64_t>(data, index, code);
  }
}

double load(const void* data, std::int64_t index, DType type) { return decode(load_code(data, index, type), type); }

void store(void* data, std::int64_t index, DType type, double value) {
  store_code(data, index, type, encode(value, type));
}

std::int64_t load_integer(const void* data, std::int64_t index, DType type) {
  const std::uint64_t code = load_code(data, index, type);
  return static_cast<std::int64_t>(type == DType::i64 ? code : encode(decode(code, type), DType::i64));
}

void store_integer(void* data, std::int64_t index, DType type, std::int64_t value) {
  const bool wraps = !is_float(type) && type != DType::boolean;
  store_code(data, index, type, wraps ? static_cast<std::uint64_t>(value) : encode(static_cast<double>(value), type));
}

}  // namespace warpkiln::numeric
