#include "passes/gpu/lanes/lowering.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "passes/gpu/lanes/early_start.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::passes::lanes {

using namespace ir;

Lowering::Lowering(const Kernel& source, const target::Target& target, Kernel& lowered)
    : Builder(lowered, lowered.body),
      source(source),
      target(target),
      lowered_(source.types.size()),
      prologue_(lowered, prologue_block_) {
  for (const Value argument : source.body.arguments) {
    define(argument, lowered.body.arguments.emplace_back(lowered.make_value(source.type(argument))));
  }
}

Values Lowering::operator[](Values old) const {
  for (Value& each : old) each = (*this)[each];
  return old;
}

void Lowering::define(const Values& old, const Values& now) {
  for (int at = 0; at < length(old); ++at) define(old[at], now[at]);
}

Type Lowering::lane_type(Value old) const {
  const Type& type = source.type(old);
  return type.layout ? vector_type(type.element, type.layout->registers.size()) : type;
}

Value Lowering::pick(const Values& vectors, const std::vector<int>& indices) {
  return value(Opcode::pick, vector_type(type(vectors[0]).element, length(indices)), vectors,
               {{"indices", Integers(indices.begin(), indices.end())}});
}

Value Lowering::slice(Value vector, int first, int count) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), first);
  return pick({vector}, indices);
}

Value Lowering::element(Value vector, int position) {
  return value(Opcode::pick, scalar_type(type(vector).element), {vector}, {{"indices", Integers{position}}});
}

Value Lowering::concatenate(const Values& parts) {
  int count = 0;
  for (const Value part : parts) count += type(part).count();
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return pick(parts, indices);
}

Value Lowering::splat(Value scalar, int count) {
  return value(Opcode::broadcast, vector_type(type(scalar).element, count), {scalar});
}

Value Lowering::uniform(Value scalar) { return value(Opcode::shuffle, type(scalar), {scalar, integer(0)}); }

ThreadPoint Lowering::thread_point(const layout::Layout& layout) {
  ThreadPoint point{{index(0), index(0)}};
  for (const int axis : {0, 1}) {
    for (const auto& [dimension, place] : {std::pair{&layout.lanes, team.lane}, std::pair{&layout.warps, team.warp}}) {
      std::vector<int> images;
      for (const layout::Point& basis : dimension->bases) images.push_back(basis[axis]);
      point.at[axis] = point.at[axis] ^ place.mapped(images);
      for (int at = 0; at < dimension->size(); ++at) point.bits[axis] |= dimension->at(at)[axis];
    }
    int below = 1 << length(layout.warps.bases);
    for (const layout::Repeat& repeat : layout.warps.repeats) {
      const Index digit = below * repeat.count == team.warps ? team.warp / below : team.warp / below % repeat.count;
      if (repeat.step[axis] != 0) point.at[axis] = point.at[axis] + digit * repeat.step[axis];
      below *= repeat.count;
    }
  }
  return point;
}

Index Lowering::holds_first_copy(const layout::Layout& layout) {
  Index first = index(integer(1, DType::boolean));
  for (const auto& [dimension, place] : {std::pair{&layout.lanes, team.lane}, std::pair{&layout.warps, team.warp}}) {
    int idle_bits = 0;
    int below = 1;
    for (const layout::Point& basis : dimension->bases) {
      if (basis == layout::Point{}) idle_bits |= below;
      below *= 2;
    }
    if (idle_bits != 0) first = first & (place & idle_bits).is(0);
    for (const layout::Repeat& repeat : dimension->repeats) {
      if (repeat.step == layout::Point{}) first = first & (place / below % repeat.count).is(0);
      below *= repeat.count;
    }
  }
  return first;
}

void Lowering::in_one_lane(const std::function<void()>& body) {
  if_then(value(Opcode::elect, scalar_type(DType::boolean)), body);
}

void Lowering::in_one_thread(const std::function<void()>& body) {
  if (team.warps == 1) return in_one_lane(body);
  if_then(team.warp.is(0), [&] { in_one_lane(body); });
}

void Lowering::meet(Meeting meeting, int warps) {
  effect(Opcode::sync_threads, {integer(meeting)}, {{"threads", warps * target.lanes}});
}

Value Lowering::allocate_shared(DType element, int count, int alignment_bytes) {
  return prologue_.value(Opcode::allocate, buffer_type(element, count), {},
                         {{"space", "shared"}, {"alignment", alignment_bytes}});
}

Value Lowering::allocate_scratch(DType element, int count) {
  return prologue_.value(Opcode::allocate, buffer_type(element, count), {}, {{"space", "shared"}, {"alignment", 0}});
}

Value Lowering::tensor_map(Value tensor, layout::Point box, int panel_bytes) {
  const Attributes attributes{{"box", Integers{box[0], box[1]}}, {"swizzle_bytes", panel_bytes > 16 ? panel_bytes : 0}};
  Type map = type(tensor).with(Kind::tensor_map);
  return prologue_.value(Opcode::tensor_map, std::move(map), {tensor}, attributes);
}

void Lowering::finish(int warps) {
  std::vector<Op*> buffers;
  for (Op& op : prologue_block_.ops) {
    if (op.code == Opcode::allocate && op.attributes.text("space") == "shared") buffers.push_back(&op);
  }
  // The strictest alignment first leaves the fewest gaps. Scratch, with none, comes last and overlaps.
  std::stable_sort(buffers.begin(), buffers.end(), [](const Op* first, const Op* second) {
    return first->attributes.count("alignment") > second->attributes.count("alignment");
  });
  std::int64_t taken = 0;
  std::int64_t end = 0;
  for (Op* buffer : buffers) {
    const int alignment = buffer->attributes.count("alignment");
    const std::int64_t offset = round_up(taken, alignment == 0 ? 128 : alignment);
    const Type& held = type(buffer->result());
    end = std::max(end, offset + std::int64_t{held.count()} * numeric::bytes(held.element));
    if (alignment != 0) taken = end;
    buffer->attributes = {{"space", "shared"}, {"offset", offset}};
  }
  require(end <= target.shared_bytes, "the schedule needs {} bytes of shared memory, but {} has {}", end, target.name,
          target.shared_bytes);
  require(warps * target.lanes <= 1024, "a block may have 1024 threads, but the schedule needs {}",
          warps * target.lanes);
  kernel().attributes.set("shared_bytes", end);
  kernel().attributes.set("threads", warps * target.lanes);

  prepare_early_start(*this, prologue_);
  const bool writes = std::any_of(prologue_block_.ops.begin(), prologue_block_.ops.end(),
                                  [](const Op& op) { return !op.regions.empty(); });
  if (writes)
    prologue_.effect(Opcode::sync_threads, {prologue_.integer(whole_block)}, {{"threads", warps * target.lanes}});
  block().ops.insert(block().ops.begin(), prologue_block_.ops.begin(), prologue_block_.ops.end());
}

}  // namespace warpkiln::passes::lanes
