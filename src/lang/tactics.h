// The choices that a library kernel may make for the passes, beyond its `Team`. None changes a result, and a target
// ignores those that it has no use for. Each becomes the kernel's attribute of the same name.
#pragma once

#include "ir/ir.h"

namespace warpkiln::lang {

/// What is done ahead of its use, where the warps that multiply also load.
struct Overlap {
  bool copy_together = false;  ///< A loop starts all of the next trip's loads at its head, and meets once a trip.
  bool share_slots = false;    ///< The first ring, if it has one slot, lives in another's last.
  int read_ahead = 0;          ///< The fragments by which reads of shared memory lead the matrix instructions.
  bool read_slices = false;    ///< A dot reads the next step of its contraction while it multiplies this one.
  bool preread = false;        ///< A dot's first step is read as soon as the dot before it is done.
};

struct Tactics {
  Overlap overlap;

  // Where warpgroups start dots and await them later.
  bool spread_rows = false;  ///< The warps share out even the tiles that have too few rows for a dot.
  /// Each started dot works out where its first operand lies, since a loop has no registers to keep that for two.
  bool describe_anew = false;
  bool release_in_pauses = false;  ///< Slots that threads have read are freed, behind one fence, as they await a dot.
  int staged_columns = 0;          ///< A staged store of a multiple of this goes in pieces, through one buffer.

  // Where one warp loads.
  /// Another runs each `once` that has results, as soon as all have those of the one before.
  bool post_ahead = false;
  int producer_registers = 0;  ///< The fewest that each of its threads may be left with. With 0 the pass chooses.
};

/// Only of the choices that are made.
ir::Attributes attributes_of(const Tactics& tactics);

}  // namespace warpkiln::lang
