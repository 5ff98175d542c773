// Checked access to shared, global and private memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/ir.h"
#include "sim/machine.h"

namespace warpkiln::sim {

/// A byte offset into shared memory, or a host address.
using Address = std::uint64_t;

/// The address of `count` elements of a shared buffer or a tensor, which must be in bounds and aligned.
Address locate(const Buffer& buffer, int lane, std::int64_t index, int count, int alignment_bytes);

/// These check for races. Shared memory must have been written before it is read.
const std::byte* read_shared(const Warp& warp, const Event& event, Lanes lanes, Address address, int bytes);
const std::byte* read_memory(const Warp& warp, const Buffer& buffer, const Event& event, Lanes lanes, Address address,
                             int bytes);
void write_memory(const Warp& warp, const Buffer& buffer, const Event& event, Lanes lanes, Address address,
                  std::span<const std::byte> data);
/// Adds f32 numbers, each atomically. A subnormal term or sum is 0.
void add_to_memory(const Warp& warp, const Buffer& buffer, const Event& event, Lanes lanes, Address address,
                   std::span<const std::byte> data);

/// Counts the conflicts when each of `lanes` moves `bytes` at its own entry of `addresses` in shared memory.
void count_bank_conflicts(const Warp& warp, Lanes lanes, std::span<const Address> addresses, int bytes);

void run_allocate(Warp& warp, const ir::Op& op);
void run_read(Warp& warp, const ir::Op& op);
void run_write(Warp& warp, const ir::Op& op);
void run_atomic(Warp& warp, const ir::Op& op);

}  // namespace warpkiln::sim
