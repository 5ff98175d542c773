#pragma once

#include <cstdint>

#include "warpkiln/dtype.h"

// One element of a type that is known only at run time.
namespace warpkiln::numeric {

/// The value of an element whose bits are the low bits of `code`.
double decode(std::uint64_t code, DType type);

/// The bits of the element nearest `value`, ties to even, and zeros above them.
///
/// Past the largest value, f64, f32, f16 and bf16 give infinity, and the narrower floats saturate, as GPUs do. Integers
/// drop the fraction and saturate, and take NaN as 0. A boolean is true unless `value` is 0.
std::uint64_t encode(double value, DType type);

/// `value` as `type` would hold it.
inline double round_to(double value, DType type) { return decode(encode(value, type), type); }

/// The distance from the element of this magnitude to the next larger one.
double unit_in_last_place(double magnitude, DType type);

// `index` counts elements, and may be negative. `data` need not be aligned. Of two 4-bit elements in a byte, the even
// one is the low half.
std::uint64_t load_code(const void* data, std::int64_t index, DType type);
void store_code(void* data, std::int64_t index, DType type, std::uint64_t code);

double load(const void* data, std::int64_t index, DType type);
void store(void* data, std::int64_t index, DType type, double value);

/// Exact for every integer type. A float is converted as `encode` does.
std::int64_t load_integer(const void* data, std::int64_t index, DType type);
/// Wraps around in a narrower integer type.
void store_integer(void* data, std::int64_t index, DType type, std::int64_t value);

}  // namespace warpkiln::numeric
