// A Vulkan device is not known by name, but by what it advertises.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "target/target.h"

namespace warpkiln::target {

/// One multiply-add of cooperative matrices that a subgroup can do.
struct CooperativeShape {
  int rows = 0, columns = 0, contraction = 0;
  DType input = DType::f16;
  DType sum = DType::f32;

  bool operator==(const CooperativeShape&) const = default;
};

struct VulkanAbilities {
  int lanes = 32;  ///< In a subgroup.
  int most_warps = 4;
  int shared_bytes = 16384;
  std::vector<CooperativeShape> matrices;
  /// VK_NV_cooperative_matrix2: sums can be reduced along their rows, and become an operand, in registers.
  bool matrix_conversions = false;
  bool rounds_halves = false;   ///< It has f16, and can be told to round it to nearest even.
  bool keeps_specials = false;  ///< It can be told that infinities, NaN and -0 matter.
  bool fused_multiply_add = false;
  bool doubles = false;
  bool is_software = false;  ///< A CPU, which takes longer to compile a large tile than it saves by one.
};

/// The abilities must outlive the target.
Target vulkan_target(const VulkanAbilities& abilities);

/// Covers all that decides a kernel's source.
std::string describe(const VulkanAbilities& abilities);

/// The advertised shapes that take this type and sum in f32, the best first.
std::vector<CooperativeShape> usable_matrices(const VulkanAbilities& abilities, DType input);
/// The best of them. It allocates nothing.
std::optional<CooperativeShape> best_matrix(const VulkanAbilities& abilities, DType input);

/// The shared memory through which a dot's loaded `a` (side 0) or `b` (side 1) passes, in slices if it is larger.
inline int staging_bytes(const VulkanAbilities& abilities, int side) { return abilities.shared_bytes / 8 * (2 + side); }

/// How a subgroup's lanes are arranged over a tile where there are no cooperative matrices.
layout::Point lane_grid(int lanes);

}  // namespace warpkiln::target
