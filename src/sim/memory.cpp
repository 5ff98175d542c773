#include "sim/memory.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <vector>

#include "sim/violation.h"
#include "support/integers.h"

namespace warpkiln::sim {
namespace {

constexpr int widest_access_bytes = 16;
constexpr int most_banks = 64;
constexpr int bank_bytes = 4;

std::byte* host_pointer(const Warp& warp, const Buffer& buffer, Address address) {
  if (buffer.space == Space::shared) return &warp.block->shared[address];
  return buffer.host_address(0) + static_cast<std::ptrdiff_t>(address - std::bit_cast<Address>(buffer.tensor.data));
}

bool record(const Warp& warp, const Buffer& buffer, const Access& access, Address address, int bytes) {
  if (buffer.space == Space::global && !buffer.may_change) return false;
  RaceDetector& races = buffer.space == Space::shared ? warp.block->shared_races : warp.launch().global_races;
  return races.record(warp.block->ordering, access, address, bytes);
}

/// Where each active lane's part of a `read`, a `write` or an atomic lies.
std::vector<Address> locate_lanes(Warp& warp, const ir::Op& op, int count) {
  const Buffer& buffer = warp.buffer(op.operands[0]);
  const int bytes = count * buffer.element_bytes;
  const int alignment = std::min(bytes & -bytes, widest_access_bytes);
  std::vector<Address> addresses(warp.launch().lanes);
  for (const int lane : warp.active()) {
    addresses[lane] = locate(buffer, lane, warp.registers.integer(op.operands[1], lane), count, alignment);
  }
  if (buffer.space == Space::shared) {
    for (int piece = 0; piece < bytes / alignment; ++piece) {
      count_bank_conflicts(warp, warp.active(), addresses, alignment);
    }
  }
  return addresses;
}

std::span<std::optional<Element>> private_elements(Warp& warp, const ir::Op& op, int lane, int count) {
  const Buffer& buffer = warp.buffer(op.operands[0]);
  const std::int64_t index = warp.registers.integer(op.operands[1], lane);
  buffer.check_bounds(lane, index, count);
  return std::span(warp.private_buffers.at(op.operands[0])).subspan(std::int64_t{lane} * buffer.count() + index, count);
}

void read_private(Warp& warp, const ir::Op& op) {
  for (const int lane : warp.active()) {
    int at = 0;
    for (const auto& element : private_elements(warp, op, lane, warp.registers.count(op.result()))) {
      if (!element) violate(lane, "read of unwritten memory: nothing was written there in the private buffer");
      warp.registers.at(op.result(), lane, at++) = *element;
    }
  }
}

void write_private(Warp& warp, const ir::Op& op) {
  for (const int lane : warp.active()) {
    int at = 0;
    for (auto& element : private_elements(warp, op, lane, warp.registers.count(op.operands[2]))) {
      element = warp.registers.at(op.operands[2], lane, at++);
    }
  }
}

}  // namespace

Address locate(const Buffer& buffer, int lane, std::int64_t index, int count, int alignment_bytes) {
  buffer.check_bounds(lane, index, count);
  const Address address = buffer.space == Space::shared ? buffer.offset + index * buffer.element_bytes
                                                        : std::bit_cast<Address>(buffer.host_address(index));
  if (address % alignment_bytes != 0) {
    violate(lane, "misaligned access: index {} does not lie at a multiple of {} bytes", index, alignment_bytes);
  }
  return address;
}

const std::byte* read_shared(const Warp& warp, const Event& event, Lanes lanes, Address address, int bytes) {
  warp.block->shared_races.record(warp.block->ordering, {&event, lanes, Touch::read}, address, bytes);
  return &warp.block->shared[address];
}

const std::byte* read_memory(const Warp& warp, const Buffer& buffer, const Event& event, Lanes lanes, Address address,
                             int bytes) {
  record(warp, buffer, {&event, lanes, Touch::read}, address, bytes);
  return host_pointer(warp, buffer, address);
}

void write_memory(const Warp& warp, const Buffer& buffer, const Event& event, Lanes lanes, Address address,
                  std::span<const std::byte> data) {
  std::byte* place = host_pointer(warp, buffer, address);
  const bool repeated = record(warp, buffer, {&event, lanes, Touch::write}, address, length(data));
  if (repeated && std::memcmp(place, data.data(), data.size()) != 0) {
    violate(lanes.lowest(), "race: this op writes different values to one address");
  }
  std::memcpy(place, data.data(), data.size());
}

void add_to_memory(const Warp& warp, const Buffer& buffer, const Event& event, Lanes lanes, Address address,
                   std::span<const std::byte> data) {
  if (buffer.element != DType::f32) violate(lanes.lowest(), "bad operand: only f32 can be added");
  record(warp, buffer, {&event, lanes, Touch::atomic}, address, length(data));
  const auto flushed = [](float number) { return std::fpclassify(number) == FP_SUBNORMAL ? 0 * number : number; };
  std::byte* place = host_pointer(warp, buffer, address);
  for (std::size_t offset = 0; offset < data.size(); offset += sizeof(float)) {
    float sum = 0;
    float term = 0;
    std::memcpy(&sum, place + offset, sizeof sum);
    std::memcpy(&term, &data[offset], sizeof term);
    sum = flushed(flushed(sum) + flushed(term));
    std::memcpy(place + offset, &sum, sizeof sum);
  }
}

// One pass serves as many neighbouring lanes as fill the banks, if no two of them want different words of one bank.
void count_bank_conflicts(const Warp& warp, Lanes lanes, std::span<const Address> addresses, int bytes) {
  const int width = std::max(bytes, bank_bytes);
  const int lanes_per_pass = warp.launch().architecture.banks * bank_bytes / width;
  for (int first = 0; first < length(addresses); first += lanes_per_pass) {
    std::array<Address, most_banks> seen{};
    std::array<int, most_banks> demands{};
    int distinct = 0;
    int passes = 1;
    for (const int lane : lanes& Lanes{Lanes::first(lanes_per_pass).bits << first}) {
      const Address unit = addresses[lane] / width;
      if (std::count(seen.begin(), seen.begin() + distinct, unit) > 0) continue;
      seen[distinct++] = unit;
      passes = std::max(passes, ++demands[unit % lanes_per_pass]);
    }
    warp.launch().statistics.bank_conflicts += passes - 1;
  }
}

void run_allocate(Warp& warp, const ir::Op& op) {
  const Buffer& buffer = warp.buffer(op.result());
  if (buffer.space != Space::thread) return;
  warp.private_buffers[op.result()].assign(static_cast<std::size_t>(buffer.count()) * warp.launch().lanes, {});
}

void run_read(Warp& warp, const ir::Op& op) {
  const Buffer& buffer = warp.buffer(op.operands[0]);
  if (buffer.space == Space::thread) return read_private(warp, op);
  const int count = warp.registers.count(op.result());
  const std::vector<Address> addresses = locate_lanes(warp, op, count);
  const Event& event = warp.event(op);
  for (const int lane : warp.active()) {
    const std::byte* data =
        read_memory(warp, buffer, event, Lanes::only(lane), addresses[lane], count * buffer.element_bytes);
    for (int at = 0; at < count; ++at)
      warp.registers.at(op.result(), lane, at) = read_element(data, at, buffer.element);
  }
}

void run_write(Warp& warp, const ir::Op& op) {
  const Buffer& buffer = warp.buffer(op.operands[0]);
  if (buffer.space == Space::thread) return write_private(warp, op);
  const int count = warp.registers.count(op.operands[2]);
  const std::vector<Address> addresses = locate_lanes(warp, op, count);
  const Event& event = warp.event(op);
  std::vector<std::byte> data(static_cast<std::size_t>(count) * buffer.element_bytes);
  for (const int lane : warp.active()) {
    for (int at = 0; at < count; ++at) {
      write_element(data.data(), at, buffer.element, warp.registers.at(op.operands[2], lane, at));
    }
    write_memory(warp, buffer, event, Lanes::only(lane), addresses[lane], data);
  }
}

void run_atomic(Warp& warp, const ir::Op& op) {
  const Buffer& buffer = warp.buffer(op.operands[0]);
  if (buffer.space == Space::thread) violate(warp.active().lowest(), "bad operand: private memory has no atomics");
  const bool adds = op.code == ir::Opcode::atomic_add;
  const bool orders = adds && op.attributes.count_or("relaxed", 0) == 0;
  const std::vector<Address> addresses = locate_lanes(warp, op, 1);
  const Event& event = warp.event(op);
  for (const int lane : warp.active()) {
    std::byte* place = host_pointer(warp, buffer, addresses[lane]);
    if (orders) {
      Clock& released = buffer.space == Space::shared ? warp.block->released[addresses[lane]]
                                                      : warp.launch().released[addresses[lane]];
      warp.block->ordering.acquire(warp.index, Lanes::only(lane), released);
      warp.block->ordering.release(warp.index, Lanes::only(lane), released);
    }
    record(warp, buffer, {&event, Lanes::only(lane), Touch::atomic}, addresses[lane], buffer.element_bytes);
    const Element old = read_element(place, 0, buffer.element);
    const std::int64_t held = to_integer(old, buffer.element);
    const std::int64_t operand = warp.registers.integer(op.operands[2], lane);
    const std::int64_t next = adds ? held + operand : std::max(held, operand);
    write_element(place, 0, buffer.element, from_integer(next, buffer.element));
    if (!op.results.empty()) warp.registers.at(op.result(), lane) = old;
  }
}

}  // namespace warpkiln::sim
