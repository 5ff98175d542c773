// A user's function as a list of steps, and the `Formula` that records those in the tile language.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ir/argument.h"
#include "kernels/formula/formula.h"

namespace warpkiln::kernels {

/// Each means what it does in "warpkiln/formula.h". Operands are of one kind, but for those of `select` and `lookup`.
enum class Operation : std::uint8_t {
  input,     ///< `detail` is a `Formula::Input`.
  constant,  ///< `detail` is the number, or the bits of a double.
  lookup,    ///< `detail` is the array's number.
  cast,      ///< `detail` is the `DType` that the value passes through.
  select,
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  minimum,
  maximum,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  less,
  less_equal,
  equal,
  not_equal,
  negate,
  absolute,
  floor,
  round,
  exp,
  exp2,
  log,
  log2,
  sqrt,
  tanh,
  sin,
  cos,
};

struct Step {
  Operation operation = Operation::constant;
  DType kind = DType::i64;  ///< Of the result: boolean, i64 or f32.
  int operand_count = 0;
  std::array<int, ir::max_rank> operands{};  ///< Earlier steps.
  std::int64_t detail = 0;

  auto operator<=>(const Step&) const = default;
};

struct CapturedArray {
  DType dtype = DType::f32;
  int rank = 0;

  auto operator<=>(const CapturedArray&) const = default;
};

struct Recipe {
  std::vector<Step> steps;  ///< The last gives the result, and needs all the others.
  std::vector<CapturedArray> arrays;
};

/// The one formula that has this recipe.
const Formula& formula_for(const Recipe& recipe);

}  // namespace warpkiln::kernels
