// A dot reads its operands from shared memory. No kernel loads what it stores, so an operand that is loaded goes there
// straight from its tensor when the dot needs it, and a slice of the contraction at a time if the whole would not fit.
// One that is loaded before a loop stays there for all its trips, if there is room.
#pragma once

#include <vector>

#include "passes/vulkan/fragments.h"

namespace warpkiln::passes::subgroups {

/// Where one of a dot's factors comes from.
struct Operand {
  int side = 0;  ///< 0 for `a` and 1 for `b`.
  ir::Value tile;
  const ir::Op* load = nullptr;    ///< Gives `tile`, which then need not be in registers.
  std::vector<DType> conversions;  ///< From the load's type, in order.
  bool transposed = false;

  /// The axis of `tile` that the dot sums over.
  [[nodiscard]] int contracted_axis() const { return (side == 0) != transposed ? 1 : 0; }
};

/// Whether the op's result is a tile that `trace_operand` may look through.
bool only_hands_on(const ir::Kernel& kernel, const ir::Op& op);
Operand trace_operand(const ir::Kernel& kernel, const std::vector<const ir::Op*>& definitions, ir::Value value,
                      int side);

/// Plain multiply-adds read f32, one at a time. Matrices read their own type, from rows that are aligned to 16 bytes.
enum class Reader : std::uint8_t { threads, matrices };

/// An operand, or a slice of it, in shared memory. `outer` is a row of `a` or a column of `b`.
struct Staged {
  ir::Value buffer;
  int stride = 0;
  int contracted_axis = 0;

  [[nodiscard]] Index at(Index outer, Index k) const {
    return contracted_axis == 1 ? outer * stride + k : k * stride + outer;
  }
};

/// How much shared memory the loaded operands get.
struct Room {
  bool keeps = false;  ///< Those loaded before a loop have buffers of their own.
  int buffers = 1;     ///< That the other operands of one side take in turn. With two, each needs only one meeting.
  int percent = 100;   ///< Of `target::staging_bytes`, for each of those.
};

/// The longest slice of the contraction, a multiple of `step`, that fits a buffer.
int slice_that_fits(const Lowering& lowering, const Operand& operand, Reader reader, int step, const Room& room);

// The block must meet before and after each of these.

Staged stage_tile(Fragments& fragments, const Operand& operand, Reader reader);
/// `buffer` counts among those of the operand's side.
Staged stage_slice(Fragments& fragments, const Operand& operand, Reader reader, Index first, int extent, int buffer);

}  // namespace warpkiln::passes::subgroups
