// What the parts of `lower_to_lanes` and `lower_to_subgroups` share. A tile becomes the vector of one thread's
// registers, in its layout's order.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "ir/builder.h"
#include "passes/gpu/lanes/index.h"
#include "target/target.h"

namespace warpkiln::passes::lanes {

/// A thread's place in its team: the warps that run the code being lowered. `thread` and `warp` count from the first.
struct PlaceInTeam {
  Index thread, warp, lane;
  int warps = 0;
};

/// The element in a thread's register 0, and for each axis the bits that its coordinate can have.
struct ThreadPoint {
  std::array<Index, 2> at;
  layout::Point bits{};
};

struct SharedTile {
  ir::Value buffer;
  Index start;  ///< In elements.
  Index stage;  ///< Of its ring, if it is a slot.
  const layout::Layout* layout = nullptr;
};

/// Named barriers.
enum Meeting : int { whole_block, whole_team, first_turn, first_group = first_turn + 8 };

class Lowering : public ir::Builder {
 public:
  /// Gives `lowered` the arguments of `source`.
  Lowering(const ir::Kernel& source, const target::Target& target, ir::Kernel& lowered);

  const ir::Kernel& source;
  const target::Target& target;
  PlaceInTeam team;
  std::map<ir::Value, SharedTile> shared_tiles;

  /// What a value of the source has become.
  [[nodiscard]] ir::Value operator[](ir::Value old) const { return lowered_.at(old.id); }
  [[nodiscard]] ir::Values operator[](ir::Values old) const;
  void define(ir::Value old, ir::Value now) { lowered_.at(old.id) = now; }
  void define(const ir::Values& old, const ir::Values& now);
  [[nodiscard]] const layout::Layout& layout_of(ir::Value old) const { return *source.type(old).layout; }
  [[nodiscard]] ir::Type lane_type(ir::Value old) const;

  Index index(ir::Value value) { return {*this, value}; }
  Index index(int number) { return {*this, integer(number)}; }
  ir::Value pick(const ir::Values& vectors, const std::vector<int>& indices);
  ir::Value slice(ir::Value vector, int first, int count);
  ir::Value element(ir::Value vector, int position);
  ir::Value concatenate(const ir::Values& parts);
  ir::Value splat(ir::Value scalar, int count);
  /// Lane 0's copy of a value that all lanes have, which tells the assembler that they do.
  ir::Value uniform(ir::Value scalar);

  ThreadPoint thread_point(const layout::Layout& layout);
  /// Whether no lower lane or warp holds the same elements.
  Index holds_first_copy(const layout::Layout& layout);
  void in_one_lane(const std::function<void()>& body);
  void in_one_thread(const std::function<void()>& body);
  void meet(Meeting meeting, int warps);

  /// Ops added here come before all others, and every thread has run them before any goes on.
  ir::Builder& prologue() { return prologue_; }
  ir::Value allocate_shared(DType element, int count, int alignment_bytes);
  /// Memory that all callers share, so each must meet its team before it writes there.
  ir::Value allocate_scratch(DType element, int count);
  ir::Value tensor_map(ir::Value tensor, layout::Point box, int panel_bytes);
  /// Places the shared buffers and puts the prologue first.
  void finish(int warps);

 private:
  ir::Values lowered_;
  ir::Block prologue_block_;
  ir::Builder prologue_;
};

}  // namespace warpkiln::passes::lanes
