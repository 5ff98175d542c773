#include "target/vulkan.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace warpkiln::target {
namespace {

/// Operands lie in shared memory in pieces of 8 elements, and each lane holds as many sums as any other.
bool is_usable(const CooperativeShape& shape, DType input, int lanes) {
  const auto sums = static_cast<unsigned>(shape.rows * shape.columns);
  return shape.input == input && shape.sum == DType::f32 && shape.rows % 8 == 0 && shape.columns % 8 == 0 &&
         shape.contraction % 8 == 0 && sums % lanes == 0 && std::has_single_bit(sums) &&
         sums <= 1U << shape.order.steps.size();
}

/// Sums that have an operand's shape can feed the next dot as they are. Beyond that, larger is faster.
bool is_better(const CooperativeShape& first, const CooperativeShape& second) {
  const auto merit = [](const CooperativeShape& shape) {
    const int volume = shape.rows * shape.columns * shape.contraction;
    constexpr int roomy = 16 * 16 * 16;  // Larger ones take too many registers.
    return std::pair(volume <= roomy && shape.columns == shape.contraction, volume <= roomy ? volume : -volume);
  };
  return merit(first) > merit(second);
}

}  // namespace

Target vulkan_target(const VulkanAbilities& abilities) {
  Target target{.name = "vulkan",
                .language = Language::glsl,
                .lanes = abilities.lanes,
                .shared_bytes = abilities.shared_bytes,
                .registers = 65536,
                .vector_bytes = 16};
  target.vulkan = &abilities;
  return target;
}

std::string describe(const VulkanAbilities& abilities) {
  std::string text =
      fmt::format("{} lanes, {} warps, {} bytes, {:d}{:d}{:d}{:d}{:d}{:d}", abilities.lanes, abilities.most_warps,
                  abilities.shared_bytes, abilities.matrix_conversions, abilities.rounds_halves,
                  abilities.keeps_specials, abilities.fused_multiply_add, abilities.doubles, abilities.is_software);
  for (const CooperativeShape& shape : abilities.matrices) {
    text += fmt::format(", {}x{}x{} {} {} {} {:d}", shape.rows, shape.columns, shape.contraction,
                        numeric::name(shape.input), numeric::name(shape.sum), fmt::join(shape.order.steps, "."),
                        shape.order.is_that_of_a);
  }
  return text;
}

std::vector<CooperativeShape> usable_matrices(const VulkanAbilities& abilities, DType input) {
  std::vector<CooperativeShape> found = abilities.matrices;
  std::erase_if(found, [&](const CooperativeShape& shape) { return !is_usable(shape, input, abilities.lanes); });
  std::stable_sort(found.begin(), found.end(), is_better);
  return found;
}

std::optional<CooperativeShape> best_matrix(const VulkanAbilities& abilities, DType input) {
  std::optional<CooperativeShape> best;
  for (const CooperativeShape& shape : abilities.matrices) {
    if (is_usable(shape, input, abilities.lanes) && (!best || is_better(shape, *best))) best = shape;
  }
  return best;
}

bool chains(const VulkanAbilities& abilities, const CooperativeShape& shape) {
  return shape.columns == shape.contraction && (abilities.matrix_conversions || shape.order.is_that_of_a);
}

layout::Point lane_grid(int lanes) {
  const int columns = std::min(lanes, 8);
  return {lanes / columns, columns};
}

layout::Layout fragment_layout(const std::optional<CooperativeShape>& matrix, int lanes) {
  const auto [rows, columns] = matrix ? layout::Point{matrix->rows, matrix->columns} : lane_grid(lanes);
  const MatrixOrder order = matrix ? matrix->order : MatrixOrder();
  layout::Layout fragment;
  for (int bit = 0; 1 << bit < rows * columns; ++bit) {
    layout::Dimension& moved = lanes << bit < rows * columns ? fragment.registers : fragment.lanes;
    moved.bases.push_back({order.steps.at(bit) / columns, order.steps.at(bit) % columns});
  }
  return fragment;
}

}  // namespace warpkiln::target
