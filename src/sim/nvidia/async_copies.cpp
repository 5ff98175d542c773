#include "sim/nvidia/async_copies.h"

#include <array>
#include <cstring>
#include <utility>

#include "sim/memory.h"
#include "sim/nvidia/hardware.h"
#include "sim/violation.h"

namespace warpkiln::sim::nvidia {

AsyncCopies::AsyncCopies(const Launch& launch)
    : groups_(launch.warps, std::vector<CommitGroups>(warp_lanes)),
      unattached_(launch.warps, std::vector<std::vector<Event*>>(warp_lanes)) {}

void AsyncCopies::copy(Warp& warp, const ir::Op& op) {
  const Buffer& shared = warp.buffer(op.operands[0]);
  const Buffer& tensor = warp.buffer(op.operands[2]);
  std::array<Address, warp_lanes> destinations{};
  for (const int lane : warp.active()) {
    const auto chunk_of = [&](const Buffer& buffer, ir::Value index) {
      return locate(buffer, lane, warp.registers.integer(index, lane), chunk_bytes / buffer.element_bytes, chunk_bytes);
    };
    Event& event = warp.open_event(op, Proxy::generic);
    std::array<std::byte, chunk_bytes> data{};
    if (warp.registers.at(op.operands[4], lane) != 0) {
      const Address source = chunk_of(tensor, op.operands[3]);
      std::memcpy(data.data(), read_memory(warp, tensor, event, Lanes::only(lane), source, chunk_bytes), chunk_bytes);
    }
    destinations[lane] = chunk_of(shared, op.operands[1]);
    write_memory(warp, shared, event, Lanes::only(lane), destinations[lane], data);
    groups_[warp.index][lane].add(event);
    unattached_[warp.index][lane].push_back(&event);
  }
  count_bank_conflicts(warp, warp.active(), destinations, chunk_bytes);
}

void AsyncCopies::attach(Warp& warp, const ir::Op& op, Mbarriers& barriers) {
  for (const int lane : warp.active()) barriers.hold(warp, lane, op, std::exchange(unattached_[warp.index][lane], {}));
}

void AsyncCopies::commit(const Warp& warp) {
  for (const int lane : warp.active()) groups_[warp.index][lane].commit();
}

void AsyncCopies::wait(const Warp& warp, const ir::Op& op) {
  const int in_flight = op.attributes.count("in_flight");
  for (const int lane : warp.active()) groups_[warp.index][lane].wait(in_flight, warp.time());
}

void AsyncCopies::finish(const Warp& warp) const {
  for (const int lane : warp.all()) {
    if (const Event* copy = groups_[warp.index][lane].oldest()) {
      violate_with(copy->op, lane, "missing wait: the thread ends with a copy in flight");
    }
  }
}

}  // namespace warpkiln::sim::nvidia
