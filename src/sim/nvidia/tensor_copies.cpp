#include "sim/nvidia/tensor_copies.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

#include "sim/nvidia/hardware.h"
#include "sim/violation.h"

namespace warpkiln::sim::nvidia {
namespace {

constexpr int longest_box_side = 256;
constexpr int box_alignment_bytes = 128;
constexpr std::int64_t largest_size = std::int64_t{1} << 32;
constexpr std::int64_t stride_limit_bytes = std::int64_t{1} << 40;

void check_tensor(const Buffer& buffer) {
  if (buffer.empty()) return;  // The launcher leaves its map blank.
  if (std::bit_cast<Address>(buffer.tensor.data) % chunk_bytes != 0) {
    violate(0, "bad tensor map: the tensor does not start at a multiple of 16 bytes");
  }
  for (int axis = 0; axis < buffer.rank; ++axis) {
    const std::int64_t size = buffer.tensor.sizes[axis];
    const std::int64_t stride = buffer.tensor.strides[axis] * buffer.element_bytes;
    if (size > largest_size) violate(0, "bad tensor map: axis {} has size {}", axis, size);
    if (size == 1) continue;  // The launcher gives such an axis any stride that is legal.
    const bool legal = axis == buffer.rank - 1
                           ? stride == buffer.element_bytes
                           : stride >= 0 && stride < stride_limit_bytes && stride % chunk_bytes == 0;
    if (!legal) violate(0, "bad tensor map: axis {} has a stride of {} bytes", axis, stride);
  }
}

void check_box(const Buffer& buffer, const Box& box) {
  const int row_bytes = box.columns * buffer.element_bytes;
  if (std::min(box.rows, box.columns) < 1 || std::max(box.rows, box.columns) > longest_box_side ||
      (buffer.rank == 1 && box.rows != 1)) {
    violate(0, "bad tensor map: a box cannot be {} x {}", box.rows, box.columns);
  }
  if (row_bytes % chunk_bytes != 0) violate(0, "bad tensor map: a box's rows of {} bytes are not whole 16s", row_bytes);
  if (box.swizzle_bytes == 0) return;
  if (box.swizzle_bytes != 32 && box.swizzle_bytes != 64 && box.swizzle_bytes != 128) {
    violate(0, "bad tensor map: no swizzle is {} bytes wide", box.swizzle_bytes);
  }
  // The driver also takes narrower rows, but nothing says how they lie in shared memory.
  if (row_bytes != box.swizzle_bytes) {
    violate(0, "bad tensor map: a box's rows have {} bytes, and its swizzle {}", row_bytes, box.swizzle_bytes);
  }
}

/// 16 bytes of a box. The first `bytes_inside` of them lie in the tensor.
struct Chunk {
  Address shared = 0;
  Address global = 0;
  int bytes_inside = 0;
};

/// The op's operands are the map, the shared buffer and its index, and lastly the coordinates.
std::vector<Chunk> chunks_of(Warp& warp, int lane, const ir::Op& op, const Box& box) {
  const Buffer& buffer = warp.buffer(op.operands[0]);
  const Buffer& shared = warp.buffer(op.operands[1]);
  const ir::TensorArgument& tensor = buffer.tensor;
  if (buffer.empty()) violate(lane, "bad tensor map: an empty tensor has none");
  const int last = buffer.rank - 1;
  const int row_bytes = box.columns * buffer.element_bytes;
  const Address start =
      locate(shared, lane, warp.registers.integer(op.operands[2], lane), box.rows * row_bytes / shared.element_bytes,
             std::max(box_alignment_bytes, 8 * box.swizzle_bytes));

  std::array<std::int64_t, ir::max_rank> place{};
  for (int axis = 0; axis <= last; ++axis) {
    place[axis] = warp.registers.integer(std::span(op.operands).last(buffer.rank)[axis], lane);
    if (place[axis] < 0 && op.code == ir::Opcode::tensor_store) {
      violate(lane, "out of bounds: a store cannot start at coordinate {}", place[axis]);
    }
  }
  if (place[last] * buffer.element_bytes % chunk_bytes != 0) {
    violate(lane, "misaligned access: a box cannot start at column {}, which is no multiple of 16 bytes", place[last]);
  }

  std::vector<Chunk> chunks;
  for (int row = 0; row < box.rows; ++row) {
    bool row_inside = true;
    std::int64_t row_index = 0;
    for (int axis = 0; axis < last && row_inside; ++axis) {
      const std::int64_t coordinate = place[axis] + (axis == last - 1 ? row : 0);
      row_inside = coordinate >= 0 && coordinate < tensor.sizes[axis];
      if (row_inside) row_index += coordinate * tensor.strides[axis];
    }
    for (int byte = 0; byte < row_bytes; byte += chunk_bytes) {
      Chunk& chunk = chunks.emplace_back();
      chunk.shared = swizzled(shared_base + start + row * row_bytes + byte, box.swizzle_bytes) - shared_base;
      const std::int64_t column = place[last] + byte / buffer.element_bytes;
      if (!row_inside || column < 0 || column >= tensor.sizes[last]) continue;
      chunk.global = std::bit_cast<Address>(buffer.host_address(row_index + column));
      chunk.bytes_inside =
          static_cast<int>(std::min<std::int64_t>(chunk_bytes, (tensor.sizes[last] - column) * buffer.element_bytes));
    }
  }
  return chunks;
}

}  // namespace

TensorCopies::TensorCopies(const Launch& launch) : stores_(launch.warps, std::vector<Stores>(warp_lanes)) {}

void TensorCopies::encode_map(Warp& warp, const ir::Op& op) {
  const ir::Integers& sides = op.attributes.integers("box");
  const Box box{static_cast<int>(sides.at(0)), static_cast<int>(sides.at(1)),
                op.attributes.count_or("swizzle_bytes", 0)};
  check_tensor(warp.buffer(op.result()));
  check_box(warp.buffer(op.result()), box);
  boxes_[op.result()] = box;
}

void TensorCopies::load(Warp& warp, const ir::Op& op, Mbarriers& barriers) {
  const Buffer& tensor = warp.buffer(op.operands[0]);
  const Buffer& shared = warp.buffer(op.operands[1]);
  for (const int lane : warp.active()) {
    Event& event = warp.open_event(op, Proxy::async);
    const std::vector<Chunk> chunks = chunks_of(warp, lane, op, boxes_.at(op.operands[0]));
    for (const Chunk& chunk : chunks) {
      std::array<std::byte, chunk_bytes> data{};
      if (chunk.bytes_inside > 0) {
        std::memcpy(data.data(), read_memory(warp, tensor, event, Lanes::only(lane), chunk.global, chunk.bytes_inside),
                    chunk.bytes_inside);
      }
      write_memory(warp, shared, event, Lanes::only(lane), chunk.shared, data);
    }
    barriers.deliver(warp, lane, event, 3, static_cast<int>(chunks.size()) * chunk_bytes);
  }
}

void TensorCopies::store(Warp& warp, const ir::Op& op) {
  const Buffer& tensor = warp.buffer(op.operands[0]);
  for (const int lane : warp.active()) {
    Event& read = warp.open_event(op, Proxy::async);
    Event& write = warp.open_event(op, Proxy::async);
    for (const Chunk& chunk : chunks_of(warp, lane, op, boxes_.at(op.operands[0]))) {
      if (chunk.bytes_inside == 0) continue;
      const std::byte* data = read_shared(warp, read, Lanes::only(lane), chunk.shared, chunk.bytes_inside);
      const auto land = op.attributes.has("adds") ? add_to_memory : write_memory;
      land(warp, tensor, write, Lanes::only(lane), chunk.global, std::span(data, chunk.bytes_inside));
    }
    stores_[warp.index][lane].reads.add(read);
    stores_[warp.index][lane].writes.add(write);
  }
}

void TensorCopies::commit(const Warp& warp) {
  for (const int lane : warp.active()) {
    stores_[warp.index][lane].reads.commit();
    stores_[warp.index][lane].writes.commit();
  }
}

void TensorCopies::wait(const Warp& warp, const ir::Op& op) {
  const int in_flight = op.attributes.count("in_flight");
  const bool reads_only = op.attributes.count_or("reads_only", 0) != 0;
  for (const int lane : warp.active()) {
    stores_[warp.index][lane].reads.wait(in_flight, warp.time());
    if (!reads_only) stores_[warp.index][lane].writes.wait(in_flight, warp.time());
  }
}

void TensorCopies::finish(const Warp& warp) const {
  for (const int lane : warp.all()) {
    if (const Event* store = stores_[warp.index][lane].reads.oldest()) {
      violate_with(store->op, lane, "missing wait: the thread ends with a store that still reads shared memory");
    }
  }
}

}  // namespace warpkiln::sim::nvidia
