#pragma once

#include "lang/value.h"

namespace warpkiln::lang {

Value full(int rows, int columns, double number, DType dtype = DType::f32);
/// A column that counts 0, 1, 2 and so on.
Value row_numbers(int rows);
/// A row that counts likewise.
Value column_numbers(int columns);

Value transpose(const Value& tile);

/// The matrix product, summed in at least the precision of `dtype`.
Value dot(const Value& a, const Value& b, DType dtype = DType::f32);
/// `accumulator` plus the matrix product.
Value dot(const Value& a, const Value& b, const Value& accumulator);

/// An operand of `scaled_dot`, with the contraction along its rows.
struct Scaled {
  Value codes;     ///< fp8, or u8 with two e2m1 in each. With no scales: fp8, bf16 or f16.
  Value scales{};  ///< e8m0 codes in u8 or i32, one for each 32 elements of a row.
  /// A promise that lets e2m1 be multiplied as fp8: see `ir::least_folded_scale`.
  bool folded = false;
};

/// `a` [M,K] times the transpose of `b` [N,K], in f32, plus the accumulator if there is one.
Value scaled_dot(const Scaled& a, const Scaled& b, const Value& accumulator = {});

/// Asks that the dots which use the tile read it from registers.
Value in_registers(const Value& tile);

enum class Combine : std::uint8_t { add, minimum, maximum };

/// Shrinks `axis` to `extent` by combining the elements whose positions agree modulo `extent`. Stopping short of 1
/// saves the exchange between lanes, which a loop can then leave until its end.
Value reduce(const Value& tile, Combine combine, int axis, int extent = 1);

inline Value row_sums(const Value& tile, int columns = 1) { return reduce(tile, Combine::add, 1, columns); }
inline Value row_maxima(const Value& tile) { return reduce(tile, Combine::maximum, 1); }

}  // namespace warpkiln::lang
