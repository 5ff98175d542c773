// What sets AMD's chips apart. The fragment maps are those of AMD's Matrix Instruction Calculator, and for gfx1250
// those of its rocjitsu emulator.
#pragma once

#include <string_view>

namespace warpkiln::sim::amd {

/// A matrix instruction gives 16 x 16 sums. With x = lane % 16 and group = lane / 16, a lane's elements are A[x][k],
/// B[k][x] and D[row][x].
inline constexpr int matrix_side = 16;
inline constexpr int deepest_contraction = 32;

struct Chip {
  std::string_view name;
  int lanes;
  int shared_bytes;
  int banks;
  int depth;             ///< Of the contraction, for f16 and bf16.
  int operand_elements;  ///< Of A, and of B, in each lane.
  int (*k_of)(int group, int element);
  int (*row_of)(int group, int element);
  bool has_mover = false;  ///< And with it, transposed loads.

  [[nodiscard]] int sum_elements() const { return matrix_side * matrix_side / lanes; }
  /// Whether each group of lanes must hold the whole of A and B.
  [[nodiscard]] bool replicates() const { return operand_elements == depth; }
};

/// Throws `ArgumentError` for an unknown one.
const Chip& chip_named(std::string_view name);

}  // namespace warpkiln::sim::amd
