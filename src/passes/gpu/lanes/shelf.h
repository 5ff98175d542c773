#pragma once

#include <optional>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

/// Lowers `shelve` and `unshelve`. Neighbouring threads keep neighbouring pieces, so no banks conflict.
class Shelf {
 public:
  explicit Shelf(Lowering& lowering) : lowering_(lowering) {}

  void shelve(const ir::Op& op);
  void unshelve(const ir::Op& op);

 private:
  /// Calls `visit` with the first register, the length and the place in the buffer of each of the thread's pieces.
  template <typename Visit>
  void for_each_piece(ir::Value tile, const Visit& visit);

  Lowering& lowering_;
  std::optional<ir::Type> type_;
  ir::Value buffer_;
};

}  // namespace warpkiln::passes::lanes
