// The tile language: C++ that runs while a kernel is built, and records Tile IR. This header brings in all of it.
#pragma once

#include <string>

#include "lang/control.h"
#include "lang/math.h"
#include "lang/memory.h"
#include "lang/tile.h"
#include "lang/value.h"

namespace warpkiln::lang {

/// How data moves ahead of its use, where the warps that multiply also load.
struct Overlap {
  bool copy_together = false;  ///< A loop starts all of the next trip's loads at its head, and meets once a trip.
  bool share_slots = false;    ///< The first ring, if it has one slot, lives in another's last.
  int read_ahead = 0;          ///< The fragments by which reads of shared memory lead the matrix instructions.
  bool read_slices = false;    ///< A dot reads the next step of its contraction while it multiplies this one.
  bool preread = false;        ///< A dot's first step is read as soon as the dot before it is done.
};

/// Who does the work of a block. It never changes the result, and a target ignores what it has no use for.
struct Team {
  int warps = 4;           ///< That share out the rows of each tile.
  int producer_warps = 0;  ///< That do nothing but fill the rings.
  bool ping_pong = false;  ///< Warpgroups take turns to start their dots.
  int resident_blocks = 1;
};

/// Runs `program` and returns what it recorded, verified.
ir::Kernel build_kernel(std::string name, const Team& team, const Body& program, const Overlap& overlap = {});

/// The kernel's next argument. See `ir::Type` for `any_size` and the alignment.
GlobalTensor tensor_argument(DType dtype, ir::Shape shape, int alignment = 0);
Value scalar_argument(DType dtype);

Value block_index();
Value block_count();

}  // namespace warpkiln::lang
