#include "passes/gpu/lanes/rings.h"

#include <algorithm>
#include <utility>

#include "passes/gpu/lanes/shared_memory.h"
#include "passes/gpu/lanes/slot_copies.h"
#include "passes/gpu/lanes/transpose_bytes.h"
#include "passes/gpu/relay.h"
#include "passes/queries.h"
#include "support/error.h"
#include "support/integers.h"
#include "target/fp8_operands.h"
#include "target/fragments.h"
#include "target/wave_fragments.h"

namespace warpkiln::passes::lanes {
namespace {

using namespace ir;

/// A single row has no swizzle, so its slot need only suit TMA.
constexpr int row_alignment_bytes = 128;

Type filled_type(const Op& fill, DType element) {
  const Integers& shape = fill.attributes.integers("shape");
  return tile_type(element, static_cast<int>(shape[0]), static_cast<int>(shape[1]));
}

/// A message holds each scalar in whole words, as this type.
DType mailed_as(DType element) {
  if (numeric::is_float(element)) return DType::f32;
  return element == DType::i64 ? element : DType::i32;
}

int words_of(DType element) { return numeric::bits(mailed_as(element)) / 32; }

}  // namespace

Rings::Ring Rings::measure(const Op& declaration) const {
  Ring ring{.depth = declaration.attributes.count("depth"), .streams = declaration.attributes.has("streams")};
  const Kernel& source = lowering_.source;
  Value filled = declaration.result();
  walk(source.body, [&](const Op& user) {
    if (!is_relay(user)) return;
    ring.feeds_relay |= user.operands[0] == declaration.result();
    if (user.operands[1] == declaration.result()) filled = user.operands[0];
  });
  ring.fed_by_relay = filled != declaration.result();
  walk(source.body, [&](const Op& user) {
    if (user.code == Opcode::fill && !is_relay(user) && user.operands.back() == filled) {
      const Type type = filled_type(user, source.type(user.operands[0]).element);
      require(!ring.holds_tiles || ring.element == type.element, "all tiles of a ring must have one element type");
      ring.element = type.element;
      ring.holds_tiles = true;
      ring.by_engine = user.attributes.count("by_engine") != 0 && !ring.fed_by_relay;
      ring.by_copies |=
          has_barriers() && !ring.by_engine && !ring.fed_by_relay && suits_copy_engines(source.type(user.operands[0]));
      ring.through_registers = user.attributes.has("through_registers");
      const int elements = layout::footprint(slot_layout(user, type));
      ring.alignment_bytes =
          std::max(ring.alignment_bytes, type.shape[0] == 1 ? row_alignment_bytes : swizzle_alignment_bytes);
      ring.slot_elements =
          round_up(std::max(ring.slot_elements, elements), ring.alignment_bytes / numeric::bytes(type.element));
      if (ring.through_registers) ring.carried = std::max(ring.carried, carrier_layout(user, type).registers.size());
    } else if (user.code == Opcode::collect && user.operands[0] == declaration.result()) {
      ring.slot_elements = 0;
      for (const Value result : user.results) ring.slot_elements += words_of(source.type(result).element);
    }
  });
  return ring;
}

layout::Layout Rings::slot_layout(const Op& fill, const Type& type) const {
  if (fill.attributes.count_or("by_engine", 1) == 0) return target::shared_layout(type);
  return target::slot_layout(lowering_.target, type, fill.attributes.count_or("read_down", 0) != 0);
}

layout::Layout Rings::carrier_layout(const Op& fill, const Type& type) const {
  return target::carrier_layout(lowering_.target, type, fill.attributes.count_or("read_down", 0) != 0, warps_.fillers);
}

SharedTile Rings::slot_of(const Ring& ring, const Turn& turn, const layout::Layout& layout) {
  return {ring.slots, turn.stage * ring.slot_elements + ring.first, turn.stage, &layout};
}

// A guest and its host are declared together. Its one slot starts where the host's last does, and may reach past it.
void Rings::declare(const Op& op) {
  if (rings_.contains(op.result())) return;
  const auto marked = [&](std::string_view role) -> const Op& {
    return *std::ranges::find_if(lowering_.source.body.ops, [&](const Op& at) { return at.attributes.has(role); });
  };
  const bool shares = op.attributes.has("guest") || op.attributes.has("host");
  const Op& owner = shares ? marked("host") : op;
  Ring ring = measure(owner);
  if (ring.slot_elements == 0) return;
  Ring guest = shares ? measure(marked("guest")) : Ring{};
  guest.first = (ring.depth - 1) * ring.slot_elements;
  ring.slots = guest.slots =
      lowering_.allocate_shared(ring.element, guest.first + std::max(ring.slot_elements, guest.slot_elements),
                                std::max(ring.alignment_bytes, guest.alignment_bytes));
  add(owner, ring);
  if (shares) add(marked("guest"), guest);
}

void Rings::add(const Op& declaration, Ring ring) {
  Builder& prologue = lowering_.prologue();
  if (ring.through_registers) {
    ring.waiting =
        prologue.value(Opcode::allocate, buffer_type(ring.element, ring.carried), {}, {{"space", "private"}});
  }
  ring.positions = prologue.value(Opcode::allocate, buffer_type(DType::i32, 4), {}, {{"space", "private"}});
  for (int at = 0; at < 4; ++at)
    prologue.effect(Opcode::write, {ring.positions, prologue.integer(at), prologue.integer(0)});
  if (has_barriers()) {
    ring.barriers = lowering_.allocate_shared(DType::i64, 2 * ring.depth, 8);
    const int to_fill = ring.fed_by_relay ? warps_.relayers : (ring.by_engine ? 1 : warps_.fillers);
    const int to_free = ring.feeds_relay ? warps_.relayers : (ring.holds_tiles ? warps_.readers : warps_.all);
    prologue.if_then(Index(prologue, prologue.value(Opcode::thread_index, scalar_type(DType::i32))).is(0), [&] {
      for (int at = 0; at < 2 * ring.depth; ++at) {
        prologue.effect(Opcode::barrier_init, {ring.barriers, prologue.integer(at)},
                        {{"count", at < ring.depth ? to_fill : to_free}});
      }
    });
  }
  rings_[declaration.result()] = ring;
}

// The stage and the lap are kept apart so that a wait needs no arithmetic first: one may lie between two started dots.
Rings::Turn Rings::advance(const Ring& ring, End end) {
  Lowering& lowering = lowering_;
  const Value stage_at = lowering.integer(2 * end);
  const Value lap_at = lowering.integer(2 * end + 1);
  const auto read = [&](Value at) {
    return lowering.index(lowering.value(Opcode::read, scalar_type(DType::i32), {ring.positions, at}));
  };
  const Turn turn{ring.depth == 1 ? lowering.index(0) : read(stage_at), read(lap_at)};
  const Index wraps = turn.stage.is(ring.depth - 1);
  lowering.effect(Opcode::write, {ring.positions, stage_at,
                                  lowering.apply(Opcode::select, {wraps, lowering.integer(0), turn.stage + 1})});
  lowering.effect(Opcode::write,
                  {ring.positions, lap_at, lowering.apply(Opcode::select, {wraps, turn.lap ^ 1, turn.lap})});
  return turn;
}

// On the first lap this asks for the phase before the first, which always passes.
void Rings::wait_until_free(const Ring& ring, const Turn& turn) {
  if (has_barriers()) lowering_.effect(Opcode::barrier_wait, {ring.barriers, turn.stage + ring.depth, turn.lap ^ 1});
}

void Rings::wait_until_full(const Ring& ring, const Turn& turn) {
  if (has_barriers()) lowering_.effect(Opcode::barrier_wait, {ring.barriers, turn.stage, turn.lap});
}

void Rings::arrive_for_warp(const Value& barriers, Index which) {
  lowering_.if_then(lowering_.team.lane.is(0), [&] { lowering_.effect(Opcode::barrier_arrive, {barriers, which}); });
}

void Rings::fill(const Op& op) {
  const Ring& ring = rings_.at(op.operands.back());
  const Type type = filled_type(op, ring.element);
  if (ring.through_registers) return read_into_registers(lowering_, op, carrier_layout(op, type), ring.waiting);
  const layout::Layout layout = slot_layout(op, type);
  const Turn turn = advance(ring, filling);
  const SharedTile slot = slot_of(ring, turn, layout);
  if (lowering_.target.copy_engine == target::CopyEngine::mover) {
    const auto by_threads = [&] {
      copy_by_threads(lowering_, op, type, slot, false);
      lowering_.effect(Opcode::mover_wait, {}, {{"in_flight", 0}});  // Later waits count on a copy that never started.
    };
    return ring.by_engine ? copy_by_mover(lowering_, op, type, slot, by_threads) : by_threads();
  }
  if (has_barriers() && ring.by_engine) {
    return lowering_.in_one_thread([&] {
      wait_until_free(ring, turn);
      copy_by_boxes(lowering_, op, type, slot, ring.barriers, ring.streams);
    });
  }
  wait_until_free(ring, turn);
  if (!has_barriers()) return copy_by_threads(lowering_, op, type, slot, ring.by_engine);
  // Rows that TMA cannot find are still all under way at once.
  const bool asynchronous = suits_copy_engines(lowering_.source.type(op.operands[0]));
  copy_by_threads(lowering_, op, type, slot, asynchronous);
  if (asynchronous) {
    lowering_.effect(Opcode::barrier_arrive, {ring.barriers, turn.stage}, {{"after_copies", 1}});
    team_has_copied_ = true;
  } else {
    lowering_.effect(Opcode::fence_proxy);  // The matrix unit reads what threads wrote.
  }
  lowering_.effect(Opcode::sync_warp);
  arrive_for_warp(ring.barriers, turn.stage);
}

void Rings::deposit(const Op& op) {
  const Ring& ring = rings_.at(op.operands[0]);
  const Type type = filled_type(op, ring.element);
  const layout::Layout layout = slot_layout(op, type);
  write_from_registers(lowering_, slot_of(ring, advance(ring, filling), layout), carrier_layout(op, type),
                       ring.waiting);
}

void Rings::relay(const Op& op) {
  const Ring& from = rings_.at(op.operands[0]);
  const Ring& to = rings_.at(op.operands[1]);
  const Type type = filled_type(op, from.element);
  target::ContractionOrder order{};
  std::ranges::copy(op.attributes.integers("order"), order.begin());
  const layout::Layout rows = slot_layout(op, type);
  const layout::Layout columns = target::fp8_shared_layout(type, order);

  const Turn arrived = advance(from, emptying);
  const Turn leaving = advance(to, filling);
  wait_until_full(from, arrived);
  wait_until_free(to, leaving);
  transpose_bytes(lowering_, slot_of(from, arrived, rows), slot_of(to, leaving, columns));
  // The matrix unit reads what threads wrote, and the copy engine will overwrite what they read.
  lowering_.effect(Opcode::fence_proxy);
  lowering_.effect(Opcode::sync_warp);
  arrive_for_warp(to.barriers, leaving.stage);
  arrive_for_warp(from.barriers, arrived.stage + from.depth);
}

void Rings::receive(const Op& op) {
  const Ring& ring = rings_.at(op.operands[0]);
  const Turn turn = advance(ring, emptying);
  wait_until_full(ring, turn);
  // The matrix unit reads what threads copied, and they did not stay to see it arrive.
  if (ring.by_copies) lowering_.effect(Opcode::fence_proxy);
  lowering_.shared_tiles[op.result()] = slot_of(ring, turn, lowering_.layout_of(op.result()));
}

void Rings::release(const Op& op) {
  if (!has_barriers()) return;
  const Ring& ring = rings_.at(op.operands[0]);
  if (op.attributes.count_or("read_by_threads", 1) != 0) {
    if (ring.by_engine) lowering_.effect(Opcode::fence_proxy);  // The copy engine will overwrite what threads read.
    lowering_.effect(Opcode::sync_warp);                        // One lane arrives for all.
  }
  arrive_for_warp(ring.barriers, lowering_.shared_tiles.at(op.operands[1]).stage + ring.depth);
}

void Rings::drain() {
  if (!std::exchange(team_has_copied_, false)) return;
  lowering_.effect(Opcode::copy_commit);
  lowering_.effect(Opcode::copy_wait, {}, {{"in_flight", 0}});
}

void Rings::post(const Op& op, const std::function<Values()>& compute) {
  Lowering& lowering = lowering_;
  const Ring& ring = rings_.at(op.operands[0]);
  const Turn turn = advance(ring, filling);
  lowering.in_one_thread([&] {
    // `split_roles` leaves one slot where a message must be worked out no sooner than it can be posted.
    if (ring.depth == 1) wait_until_free(ring, turn);
    const Values message = compute();
    if (ring.depth > 1) wait_until_free(ring, turn);
    int next = 0;
    for (const Value scalar : message) {
      const DType element = lowering.type(scalar).element;
      const Value words = lowering.value(Opcode::bitcast, vector_type(DType::i32, words_of(element)),
                                         {lowering.convert(scalar, mailed_as(element))});
      for (int word = 0; word < words_of(element); ++word) {
        lowering.effect(Opcode::write,
                        {ring.slots, turn.stage * ring.slot_elements + next++, lowering.element(words, word)});
      }
    }
    if (has_barriers()) lowering.effect(Opcode::barrier_arrive, {ring.barriers, turn.stage});
  });
}

void Rings::collect(const Op& op) {
  Lowering& lowering = lowering_;
  const Ring& ring = rings_.at(op.operands[0]);
  const Turn turn = advance(ring, emptying);
  wait_until_full(ring, turn);
  int next = 0;
  for (const Value result : op.results) {
    const DType element = lowering.source.type(result).element;
    Values words;
    for (int word = 0; word < words_of(element); ++word) {
      const Index place = turn.stage * ring.slot_elements + next++;
      words.push_back(lowering.uniform(lowering.value(Opcode::read, scalar_type(DType::i32), {ring.slots, place})));
    }
    const Value mailed =
        lowering.value(Opcode::bitcast, scalar_type(mailed_as(element)), {lowering.concatenate(words)});
    lowering.define(result, element == DType::boolean ? lowering.apply(Opcode::not_equal, mailed, 0)
                                                      : lowering.convert(mailed, element));
  }
  if (!has_barriers()) return;
  lowering.effect(Opcode::sync_warp);
  arrive_for_warp(ring.barriers, turn.stage + ring.depth);
}

}  // namespace warpkiln::passes::lanes
