#include "sim/control.h"

#include <span>

#include "sim/operations.h"
#include "sim/violation.h"
#include "support/integers.h"

namespace warpkiln::sim {
namespace {

using ir::Opcode;
using Names = std::span<const ir::Value>;

/// Far more than any loop that is worth simulating.
constexpr int most_rounds = 1 << 20;

void assign(Warp& warp, Names from, Names to, Lanes lanes) {
  for (int at = 0; at < length(to); ++at) {
    warp.registers.copy(from[at], to[at], lanes);
    warp.block->instructions->renamed(warp, from[at], to[at]);
  }
}

Lanes where_true(Warp& warp, ir::Value condition) {
  return warp.active().where([&](int lane) { return warp.registers.at(condition, lane) != 0; });
}

void enter(Warp& warp, const ir::Op& op, int region, Lanes lanes, Lanes otherwise = {}) {
  warp.frames.push_back({.block = &op.regions[region], .owner = &op, .active = lanes, .otherwise = otherwise});
}

void leave(Warp& warp) {
  warp.frames.pop_back();
  ++warp.frames.back().next;
}

/// Carried values pass through the loop's results. Those of a lane that leaves are thus in place, and a `yield` may
/// swap its arguments.
void begin_round(Warp& warp, Names carried, Lanes going_on) {
  Frame& frame = warp.frames.back();
  const ir::Op& loop = *frame.owner;
  assign(warp, carried, loop.results, frame.active);
  if (going_on.empty()) return leave(warp);
  if (++frame.rounds > most_rounds && loop.code == Opcode::while_loop) {
    violate(going_on.lowest(), "endless loop: it has gone round {} times", most_rounds);
  }
  assign(warp, loop.results, Names(frame.block->arguments).last(loop.results.size()), going_on);
  frame.active = going_on;
  frame.next = 0;
}

Lanes within_range(Warp& warp, const ir::Op& loop) {
  const ir::Value index = loop.regions[0].arguments[0];
  return warp.active().where(
      [&](int lane) { return warp.registers.integer(index, lane) < warp.registers.integer(loop.operands[1], lane); });
}

void run_for_range(Warp& warp, const ir::Op& op) {
  enter(warp, op, 0, warp.active());
  warp.registers.copy(op.operands[0], op.regions[0].arguments[0], warp.active());
  begin_round(warp, Names(op.operands).subspan(2), within_range(warp, op));
}

void run_while_loop(Warp& warp, const ir::Op& op) {
  enter(warp, op, 0, warp.active());
  begin_round(warp, Names(op.operands).subspan(1), where_true(warp, op.operands[0]));
}

void run_if_else(Warp& warp, const ir::Op& op) {
  const Lanes taken = where_true(warp, op.operands[0]);
  if (taken.empty()) return enter(warp, op, 1, warp.active());
  enter(warp, op, 0, taken, warp.active() - taken);
}

void run_yield(Warp& warp, const ir::Op& op) {
  const Frame frame = warp.frames.back();
  const ir::Op& owner = *frame.owner;
  if (owner.code == Opcode::while_loop) {
    return begin_round(warp, Names(op.operands).subspan(1), where_true(warp, op.operands[0]));
  }
  if (owner.code == Opcode::for_range) {
    const ir::Value index = frame.block->arguments[0];
    // The index may itself be yielded, so it steps only once that has been copied.
    const Lanes going_on = frame.active.where([&](int lane) {
      return warp.registers.integer(index, lane) + 1 < warp.registers.integer(owner.operands[1], lane);
    });
    begin_round(warp, op.operands, going_on);
    for (const int lane : going_on) {
      warp.registers.at(index, lane) = from_integer(warp.registers.integer(index, lane) + 1, DType::i32);
    }
    return;
  }
  assign(warp, op.operands, owner.results, frame.active);
  if (frame.otherwise.empty()) return leave(warp);
  warp.frames.pop_back();
  enter(warp, owner, 1, frame.otherwise);
}

}  // namespace

Step step(Warp& warp) {
  const ir::Op& op = *warp.next_op();
  warp.block->ordering.tick(warp.index);
  switch (op.code) {
    case Opcode::for_range: run_for_range(warp, op); break;
    case Opcode::while_loop: run_while_loop(warp, op); break;
    case Opcode::if_else: run_if_else(warp, op); break;
    case Opcode::yield: run_yield(warp, op); break;
    default:
      warp.block->instructions->observe(warp, op);
      if (run_operation(warp, op) == Step::blocked) return Step::blocked;
      ++warp.frames.back().next;
  }
  return Step::done;
}

}  // namespace warpkiln::sim
