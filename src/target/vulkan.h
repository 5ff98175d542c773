// A Vulkan device is not known by name, but by what it advertises.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "layout/layout.h"
#include "target/target.h"

namespace warpkiln::target {

/// Which lane holds which of a matrix's sums. Vulkan does not say, so the runtime measures it.
struct MatrixOrder {
  /// Number the places by lane and then by element. Each bit of that number moves this far through the rows.
  std::array<int, 12> steps{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048};
  bool is_that_of_a = false;  ///< A lane's sums, as they are, can be its elements of an `a`.

  bool operator==(const MatrixOrder&) const = default;
};

/// One multiply-add of cooperative matrices that a subgroup can do.
struct CooperativeShape {
  int rows = 0, columns = 0, contraction = 0;
  DType input = DType::f16;
  DType sum = DType::f32;
  MatrixOrder order{};

  bool operator==(const CooperativeShape&) const = default;
};

struct VulkanAbilities {
  int lanes = 32;  ///< In a subgroup.
  int most_warps = 4;
  int shared_bytes = 16384;
  std::vector<CooperativeShape> matrices;
  /// VK_NV_cooperative_matrix2: the device turns sums into an `a`, whatever their orders.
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

/// Whether sums of this shape can become the `a` of the next dot without leaving their registers.
bool chains(const VulkanAbilities& abilities, const CooperativeShape& shape);

/// The shared memory that each of so many blocks may have, if they are to share a multiprocessor. Vulkan does not say.
/// NVIDIA's driver gives an H200's blocks together only what one may have, and keeps a little back for each.
inline int shared_bytes_each(const VulkanAbilities& abilities, int blocks) {
  return abilities.shared_bytes / blocks - (blocks > 1 ? 512 : 0);
}

/// The shared memory through which a dot's loaded `a` (side 0) or `b` (side 1) passes, in slices if it is larger.
inline int staging_bytes(const VulkanAbilities& abilities, int side) { return abilities.shared_bytes / 8 * (2 + side); }

/// How a subgroup's lanes are arranged over a tile where there are no cooperative matrices.
layout::Point lane_grid(int lanes);
/// How a subgroup holds one matrix of sums, or with no matrix one element in each lane.
layout::Layout fragment_layout(const std::optional<CooperativeShape>& matrix, int lanes);

}  // namespace warpkiln::target
