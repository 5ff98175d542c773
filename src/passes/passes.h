// Each pass is one file and one function, which returns whether it changed the kernel. pipeline.cpp orders them.
#pragma once

#include "ir/ir.h"
#include "target/target.h"

namespace warpkiln::passes {

// At any level.

/// Folds integer constants and known branches, shares equal pure ops, and removes dead code.
bool simplify(ir::Kernel& kernel, const target::Target& target);
/// Removes ops, and results of loops and branches, that nothing written depends on.
bool remove_dead_code(ir::Kernel& kernel, const target::Target& target);

// Tile IR.

/// Turns each `scaled_dot` into `unpack`s and plain dots, in the narrowest type that is exact.
bool lower_scaled_dots(ir::Kernel& kernel, const target::Target& target);
/// Where a GPU cannot multiply fp8 tiles as they are, converts each to the other operand's type, or both to f16.
bool widen_fp8_operands(ir::Kernel& kernel, const target::Target& target);
/// Makes every dot sum in f32 and convert back, and gives it operands of one type: f32, if they differ. The two fp8
/// types mix.
bool widen_dots(ir::Kernel& kernel, const target::Target& target);
/// Does the arithmetic of narrow floats in f32. Afterwards they are only moved, multiplied by dots, and converted to
/// and from f32.
bool widen_arithmetic(ir::Kernel& kernel, const target::Target& target);
/// Where a `convert` narrows an f32 and another widens it again, keeps the f32, also through transposes, broadcasts,
/// loops and branches. A `round_to` stays.
bool remove_round_trips(ir::Kernel& kernel, const target::Target& target);
/// Works out each `tanh` from an exponential, but for a rough one that the target has an instruction for.
bool expand_tanh(ir::Kernel& kernel, const target::Target& target);

// From Tile IR to a CPU's Lane IR.

/// Vectors run along rows. This transposes the parts of the program that are cheaper the other way round.
bool orient_tiles(ir::Kernel& kernel, const target::Target& target);
/// Turns tiles into private buffers, and the ops on them into one thread's loops over vectors. Elementwise chains share
/// a loop with each other and with a reduction that follows, dots keep a block of sums in registers, and a tile is
/// overwritten by its last reader. Leaves Lane IR.
bool vectorise_tiles(ir::Kernel& kernel, const target::Target& target);
/// Gives each private buffer an {offset} in bytes, and the kernel its `private_bytes`. After a buffer's last use its
/// memory goes to the next, which keeps the caches warm.
bool place_buffers(ir::Kernel& kernel, const target::Target& target);

// From Tile IR to a GPU's Lane IR.

/// Gives each tile a layout in registers, with a `convert_layout` wherever two do not meet. Leaves Async IR.
/// With `spread_rows`, Hopper's warps share out even the tiles that have too few rows for a dot, and hold no copies.
bool assign_layouts(ir::Kernel& kernel, const target::Target& target);
/// Puts the loads of rings, and the operands that a dot reads from there, in shared memory. Notes on each load whether
/// the copy engine can do it, and on each dot whether the matrix unit can.
bool stage_operands(ir::Kernel& kernel, const target::Target& target);
/// Gives the operands of each fp8 dot the layouts that the matrix unit asks for, under one order of the contraction: if
/// `b` must be laid out anew in any case, the order in which `a` needs no shuffles.
bool order_contractions(ir::Kernel& kernel, const target::Target& target);
/// Makes an `if_any` always run if one warp could not run it alone.
bool settle_votes(ir::Kernel& kernel, const target::Target& target);
/// Where the matrix unit works in the background, starts each dot in place and awaits it as late as possible: before
/// its result is read, its registers are reused, its slot is needed or its block ends.
bool await_dots(ir::Kernel& kernel, const target::Target& target);
/// Releases each slot after its last reader.
bool release_slots(ir::Kernel& kernel, const target::Target& target);
/// Under `share_slots`, makes the first ring the guest of another whose tiles are never held at the same time.
bool share_slots(ir::Kernel& kernel, const target::Target& target);
/// Under `ping_pong`, makes warpgroups take turns at each run of started dots, so that one multiplies while the others
/// do the rest.
bool take_turns(ir::Kernel& kernel, const target::Target& target);
/// Splits each load of a ring into `fill` and `receive`, and each `once` with results into `post` and `collect`.
bool split_loads(ir::Kernel& kernel, const target::Target& target);
/// Under `producer_warps`, slices the kernel into a role that fills and posts, and one that does the rest.
bool split_roles(ir::Kernel& kernel, const target::Target& target);
/// Where the warps that use a load must also start it, starts it as early as its slot allows, in a loop some trips
/// ahead.
bool prefetch_loads(ir::Kernel& kernel, const target::Target& target);
/// Where rings have no barriers of their own, adds the waits and meetings that make them safe.
bool await_copies(ir::Kernel& kernel, const target::Target& target);
/// Under `preread`, starts to read a dot's second operand right after the dot before it, if it has arrived by then.
bool preread_operands(ir::Kernel& kernel, const target::Target& target);
/// Turns tiles into each thread's vectors, and the ops on them into the target's instructions. Leaves Lane IR.
bool lower_to_lanes(ir::Kernel& kernel, const target::Target& target);

// From Tile IR to Vulkan's Lane IR.

/// Where an `if_any` only scales the rows of a dot's sums, has it give the factors, and scales after it.
bool scale_after_votes(ir::Kernel& kernel, const target::Target& target);
/// Turns tiles into fragments whose order the device chooses, and dots into cooperative matrices of advertised shapes
/// or plain multiply-adds. Leaves Lane IR.
bool lower_to_subgroups(ir::Kernel& kernel, const target::Target& target);
/// Removes each meeting of the block that the next one can stand in for.
bool drop_meetings(ir::Kernel& kernel, const target::Target& target);
/// Starts each `fetch` of an operand as soon as the one before has left its registers, in a loop a trip ahead.
bool fetch_ahead(ir::Kernel& kernel, const target::Target& target);

}  // namespace warpkiln::passes
