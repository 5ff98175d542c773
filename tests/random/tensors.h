// Random tensors for a program that is being recorded: each becomes its next argument.
#pragma once

#include <fmt/core.h>

#include <cstdlib>
#include <vector>

#include "lang/kernel.h"
#include "random/dice.h"
#include "support/launch.h"

namespace warpkiln::test {

/// No input is larger than this.
inline constexpr int input_bound = 3;
/// In the gaps of every tensor, and all over an output, so that a stray or missing access shows.
inline constexpr int filler = 99;

/// Strides with gaps and, unless `alignment` forbids it, with the last two axes exchanged or one reversed.
inline Array random_view(Dice& dice, DType dtype, const std::vector<int>& sizes, int alignment) {
  const int rank = length(sizes);
  const int unit = std::max(alignment, 1);
  const bool exchanged = alignment == 0 && dice.one_in(4);
  Array array{.dtype = dtype, .origin = unit * dice.below(3)};
  int span = 1;
  for (int order = rank - 1; order >= 0; --order) {
    const int axis = exchanged && order >= rank - 2 ? 2 * rank - 3 - order : order;
    array.view.sizes.at(axis) = sizes[axis];
    array.view.strides.at(axis) = span;
    if (alignment == 0 && dice.one_in(8)) {
      array.view.strides.at(axis) = -span;
      array.origin += span * (sizes[axis] - 1);
    }
    span = span * sizes[axis] + unit * dice.below(2);
  }
  array.memory.resize(static_cast<std::size_t>(span + 3 * unit) * numeric::bytes(dtype));
  const std::uint64_t code = numeric::encode(filler, dtype);
  for (int index = 0; index < array.count(); ++index) numeric::store_code(array.memory.data(), index, dtype, code);
  return array;
}

inline void fill_randomly(Dice& dice, Array& array, int rank, int axis, std::int64_t first) {
  if (axis == rank) return array.set(static_cast<int>(first), dice.between(-input_bound, input_bound));
  for (std::int64_t index = 0; index < array.view.sizes.at(axis); ++index) {
    fill_randomly(dice, array, rank, axis + 1, first + index * array.view.strides.at(axis));
  }
}

/// A tensor, and a place in its last two axes at which a tile may hang over any edge.
struct Window {
  lang::GlobalTensor tensor;
  int row = 0;
  int column = 0;
};

enum class Use : std::uint8_t { input, output };

inline Window random_window(Dice& dice, Launch& launch, Use use, DType dtype, std::vector<int> sizes) {
  const int rank = length(sizes);
  const int alignment = dice.one_in(3) ? 0 : 16 / numeric::bytes(dtype);
  const int unit = std::max(alignment, 1);
  Window window;
  if (dice.one_in(2)) {
    window.row = dice.between(-2, 5);
    sizes[rank - 2] = std::max(sizes[rank - 2] + dice.between(-9, 9), 1);
  }
  if (dice.one_in(3)) {
    window.column = unit * dice.between(-1, 2);
    sizes[rank - 1] = std::max(sizes[rank - 1] + dice.between(-9, 9), 1);
  }
  sizes[rank - 1] = round_up(sizes[rank - 1], unit);

  Array& array = launch.arrays.emplace_back(random_view(dice, dtype, sizes, alignment));
  if (use == Use::input) fill_randomly(dice, array, rank, 0, array.origin);
  for (int& size : sizes) size = dice.one_in(4) ? size : ir::any_size;
  window.tensor = lang::tensor_argument(dtype, sizes, alignment);
  return window;
}

/// Empty if there is none. The two zeros count as equal, since the order of a sum decides between them.
inline std::string first_difference(const std::vector<Array>& actual, const std::vector<Array>& expected) {
  for (int array = 0; array < length(expected); ++array) {
    if (actual[array].memory == expected[array].memory) continue;
    for (int index = 0; index < expected[array].count(); ++index) {
      if (actual[array].at(index) == expected[array].at(index)) continue;
      return fmt::format("element {} of tensor {} is {}, not {}", index - expected[array].origin, array,
                         actual[array].at(index), expected[array].at(index));
    }
  }
  return {};
}

}  // namespace warpkiln::test
