#include "sim/amd/fragments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "numeric/half.h"
#include "sim/violation.h"
#include "support/integers.h"

namespace warpkiln::sim::amd {
namespace {

using Line = std::array<float, matrix_side>;
/// A or B, by k and then by the lane's place in its group.
using Operand = std::array<Line, deepest_contraction>;

void check_replicas(const Chip& chip, std::span<const Element> fragment, char name) {
  for (int element = 0; element < chip.operand_elements; ++element) {
    const std::span<const Element> lanes = fragment.subspan(std::int64_t{element} * chip.lanes, chip.lanes);
    const auto differs = std::mismatch(lanes.begin() + matrix_side, lanes.end(), lanes.begin()).first;
    if (differs == lanes.end()) continue;
    violate(static_cast<int>(differs - lanes.begin()),
            "bad operand: on {}, lanes 16 to 31 must repeat lanes 0 to 15, and element {} of `{}` does not", chip.name,
            element, name);
  }
}

void gather_operand(const Chip& chip, DType type, std::span<const Element> fragment, char name, Operand& operand) {
  if (length(fragment) != chip.operand_elements * chip.lanes) {
    violate(0, "bad operand: on {}, `{}` has {} elements in each lane, not {}", chip.name, name, chip.operand_elements,
            length(fragment) / chip.lanes);
  }
  if (chip.replicates()) check_replicas(chip, fragment, name);
  const int groups = chip.replicates() ? 1 : chip.lanes / matrix_side;
  for (int element = 0; element < chip.operand_elements; ++element) {
    for (int group = 0; group < groups; ++group) {
      const Element* codes = &fragment[element * chip.lanes + group * matrix_side];
      Line& line = operand[chip.k_of(group, element)];
      for (int x = 0; x < matrix_side; ++x) {
        const auto code = static_cast<std::uint16_t>(codes[x]);
        line[x] = type == DType::bf16 ? numeric::from_bf16(code) : numeric::from_f16(code);
      }
    }
  }
}

}  // namespace

void multiply_fragments(const Chip& chip, DType type, std::span<const Element> a, std::span<const Element> b,
                        std::span<const Element> c, std::span<Element> d) {
  Operand left;
  Operand right;
  gather_operand(chip, type, a, 'a', left);
  gather_operand(chip, type, b, 'b', right);
  for (int element = 0; element < chip.sum_elements(); ++element) {
    for (int group = 0; group < chip.lanes / matrix_side; ++group) {
      const int row = chip.row_of(group, element);
      Line sums{};
      for (int k = 0; k < chip.depth; ++k) {
#pragma GCC unroll 16
        for (int x = 0; x < matrix_side; ++x) sums[x] += left[k][row] * right[k][x];
      }
      const int first = element * chip.lanes + group * matrix_side;
      for (int x = 0; x < matrix_side; ++x) {
        const auto before = std::bit_cast<float>(static_cast<std::uint32_t>(c[first + x]));
        d[first + x] = std::bit_cast<std::uint32_t>(before + sums[x]);
      }
    }
  }
}

// Each 8 neighbouring lanes hold the rows of a square.
void transpose_fragment(std::span<Element> fragment) {
  constexpr int side = 8;
  const int lanes = length(fragment) / side;
  for (int first = 0; first < lanes; first += side) {
    for (int row = 0; row < side; ++row) {
      for (int column = 0; column < row; ++column) {
        std::swap(fragment[column * lanes + first + row], fragment[row * lanes + first + column]);
      }
    }
  }
}

}  // namespace warpkiln::sim::amd
