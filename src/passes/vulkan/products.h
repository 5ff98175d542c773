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
  Products(Fragments& fragments, const std::vector<const ir::Op*>& definitions, const Room& room);

  /// If this tile is `in_registers` for a dot of matrices, loads those now.
  void hold_if_asked(ir::Value tile);
  /// If this tile is loaded for dots in a loop, puts it in shared memory now. It stays until `forget_since`.
  void keep_if_reused(ir::Value tile);
  [[nodiscard]] int kept_count() const { return length(kept_); }
  void forget_since(int count) { kept_.resize(count); }

  ir::Value multiply(const ir::Op& dot);

 private:
  /// Matrices of `a` in registers, by step of the contraction and then by strip.
  using Held = std::vector<ir::Values>;

  struct Kept {
    Operand operand;
    Reader reader{};
    Staged staged;
  };

  void find_reused(const ir::Block& block, std::map<const ir::Op*, int>& depths, int depth);
  [[nodiscard]] std::optional<Staged> kept(const Operand& operand, Reader reader) const;
  /// Between two meetings.
  Staged stage_in_turn(const Operand& operand, Reader reader, Index first, int extent);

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
  Room room_;
  std::map<ir::Value, target::CooperativeShape> asked_;
  std::map<ir::Value, Held> held_;
  std::map<ir::Value, Kept> reused_;
  std::vector<Kept> kept_;
  std::array<int, 2> turns_{};
};

}  // namespace warpkiln::passes::subgroups
