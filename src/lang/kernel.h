// From a program in the tile language to Tile IR. This header brings in the public language and the library's
// additions.
#pragma once

#include <string>

#include "ir/ir.h"
#include "lang/control.h"
#include "lang/math.h"
#include "lang/memory.h"
#include "lang/value.h"

namespace warpkiln::lang {

/// What is done ahead of its use. All but the last two are for targets where the warps that multiply also load.
struct Overlap {
  bool copy_together = false;  ///< A loop starts all of the next trip's loads at its head, and meets once a trip.
  bool share_slots = false;    ///< The first ring, if it has one slot, lives in another's last.
  int read_ahead = 0;          ///< The fragments by which reads of shared memory lead the matrix instructions.
  bool read_slices = false;    ///< A dot reads the next step of its contraction while it multiplies this one.
  bool preread = false;        ///< A dot's first step is read as soon as the dot before it is done.
  /// Each started dot works out where its first operand lies, since a loop has no registers to keep that for two.
  bool describe_anew = false;
  /// Where one warp loads, another runs each `once` that has results, as soon as all have those of the one before.
  bool post_ahead = false;
};

/// Runs `program` and returns what it recorded, verified. A user's kernel has a `line`, and its mistakes name theirs.
ir::Kernel build_kernel(std::string name, const Team& team, const Body& program, const Overlap& overlap = {},
                        const ir::SourceLine& line = {});

/// With the promise of an alignment: see `ir::Type`.
GlobalTensor tensor_argument(DType dtype, ir::Shape shape, int alignment);

}  // namespace warpkiln::lang
