#pragma once

#include <map>
#include <optional>
#include <vector>

#include "passes/vulkan/operands.h"

namespace warpkiln::passes::subgroups {

/// The shape whose sums make the fragments of a kernel's tiles: that which suits its first dot that any does.
std::optional<target::CooperativeShape> leading_matrix(const ir::Kernel& kernel, const target::Target& target);

/// Lowers dots: to cooperative matrices where an advertised shape fits, and else to plain multiply-adds.
class Products {
 public:
  Products(Fragments& fragments, const std::vector<const ir::Op*>& definitions);

  /// If this tile is `in_registers` for a dot of matrices, loads those now.
  void hold_if_asked(ir::Value tile);
  ir::Value multiply(const ir::Op& dot);

 private:
  /// Matrices of `a` in registers, by step of the contraction and then by strip.
  using Held = std::vector<ir::Values>;

  [[nodiscard]] std::optional<target::CooperativeShape> matrix_for(const ir::Op& dot) const;
  [[nodiscard]] Operand operand(ir::Value value, int side) const;
  /// Empty if `a` must go through shared memory.
  Held held_operand(const ir::Op& dot, const target::CooperativeShape& shape);
  ir::Values load_strips(const Staged& a, const ir::Type& tile, const target::CooperativeShape& shape, Index k);
  ir::Value add_matrices(const ir::Values& strips, const Staged& b, const target::CooperativeShape& shape, Index k,
                         ir::Value sums);
  ir::Value add_elements(const std::array<Staged, 2>& staged, const std::array<Index, 2>& k,
                         const std::vector<Place>& places, ir::Value sums);

  Fragments& fragments_;
  Lowering& lowering_ = fragments_.lowering;
  const std::vector<const ir::Op*>& definitions_;
  std::map<ir::Value, target::CooperativeShape> asked_;
  std::map<ir::Value, Held> held_;
};

}  // namespace warpkiln::passes::subgroups
