#include "sim/nvidia/mbarriers.h"

#include <cstdlib>

#include "sim/violation.h"

namespace warpkiln::sim::nvidia {
namespace {

constexpr int barrier_bytes = 8;
constexpr int largest_count = (1 << 20) - 1;

Address locate_barrier(Warp& warp, int lane, const ir::Op& op, int operand) {
  const std::int64_t index = warp.registers.integer(op.operands[operand + 1], lane);
  return locate(warp.buffer(op.operands[operand]), lane, index, 1, barrier_bytes);
}

}  // namespace

void Mbarriers::init(Warp& warp, const ir::Op& op) {
  ThreadBlock& block = *warp.block;
  const int count = op.attributes.count("count");
  for (const int lane : warp.active()) {
    if (count < 1 || count > largest_count) violate(lane, "misused barrier: it cannot expect {} arrivals", count);
    const Address address = locate_barrier(warp, lane, op, 0);
    const Access access{&warp.event(op), Lanes::only(lane), Touch::reserve};
    block.shared_races.record(block.ordering, access, address, barrier_bytes);
    barriers_[address] = {.address = address,
                          .init = {warp.now(Lanes::only(lane)), &op},
                          .signal = block.ordering.make_signal(),
                          .expected_arrivals = count,
                          .pending_arrivals = count};
  }
}

Mbarriers::Barrier& Mbarriers::find(Warp& warp, int lane, const ir::Op& op, int operand) {
  const Address address = locate_barrier(warp, lane, op, operand);
  const auto found = barriers_.find(address);
  if (found == barriers_.end()) violate(lane, "misused barrier: none is initialised at shared offset {}", address);
  const Visit& init = found->second.init;
  if (!warp.block->ordering.precedes(init.moment, warp.now(Lanes::only(lane)))) {
    violate_with(init.op, lane, "misused barrier: this use is not ordered after it was initialised");
  }
  return found->second;
}

Time Mbarriers::phases_seen(const Warp& warp, int lane, const Barrier& barrier) {
  return warp.block->ordering.clock(warp.index, lane).at(warp.block->index, barrier.signal);
}

void Mbarriers::end_phase_if_complete(const Warp& warp, int lane, Barrier& barrier) {
  if (std::abs(barrier.pending_bytes) > largest_count) {
    violate(lane, "misused barrier: it cannot count {} bytes", barrier.pending_bytes);
  }
  if (barrier.pending_arrivals > 0 || barrier.pending_bytes > 0) return;
  if (barrier.pending_bytes < 0) {
    violate(lane, "misused barrier: copies bring {} bytes more than were announced", -barrier.pending_bytes);
  }
  ThreadBlock& block = *warp.block;
  for (const Visit& wait : barrier.waits) {
    // Lanes that wait in one op go on together, so one of them speaks for all.
    if (block.ordering.unknown_to(barrier.gathered, wait.moment) == wait.moment.lanes) {
      violate_with(wait.op, lane, "misused barrier: this can end phase {} before warp {} has waited for the one before",
                   barrier.phases, wait.moment.warp);
    }
  }
  for (const Visit& hold : barrier.holds) {
    if (!block.ordering.unknown_to(barrier.gathered, hold.moment).empty()) {
      violate_with(hold.op, lane, "misused barrier: this can end phase {} before warp {} has added its copies to it",
                   barrier.phases, hold.moment.warp);
    }
  }
  barrier.waits.clear();
  barrier.holds.clear();
  barrier.pending_arrivals = barrier.expected_arrivals;
  barrier.gathered.raise(block.index, barrier.signal, ++barrier.phases);
  barrier.released = barrier.gathered;
  ++block.progress;
}

void Mbarriers::arrive(Warp& warp, const ir::Op& op) {
  for (const int lane : warp.active()) {
    Barrier& barrier = find(warp, lane, op, 0);
    if (barrier.pending_arrivals == 0 || phases_seen(warp, lane, barrier) < barrier.phases) {
      violate(lane,
              "misused barrier: this arrival is one too many, or comes before a wait has seen the last phase end");
    }
    barrier.pending_bytes += op.attributes.count_or("bytes", 0);
    --barrier.pending_arrivals;
    warp.block->ordering.release(warp.index, Lanes::only(lane), barrier.gathered);
    end_phase_if_complete(warp, lane, barrier);
  }
}

void Mbarriers::deliver(Warp& warp, int lane, Event& copy, int operand, int bytes) {
  Barrier& barrier = find(warp, lane, *copy.op, operand);
  if (phases_seen(warp, lane, barrier) < barrier.phases) {
    violate(lane, "misused barrier: this copy was not announced, or comes before a wait has seen the last phase end");
  }
  copy.signal = barrier.signal;
  copy.finished = barrier.phases + 1;
  barrier.unseen_copy = &copy;
  barrier.pending_bytes -= bytes;
  end_phase_if_complete(warp, lane, barrier);
}

// The phase must still be running, so some arrival that it needs has to follow this in order.
void Mbarriers::hold(Warp& warp, int lane, const ir::Op& op, const std::vector<Event*>& copies) {
  Barrier& barrier = find(warp, lane, op, 0);
  if (phases_seen(warp, lane, barrier) < barrier.phases) {
    violate(lane, "misused barrier: these copies join it before a wait has seen the last phase end");
  }
  barrier.holds.push_back({warp.now(Lanes::only(lane)), &op});
  for (Event* copy : copies) {
    if (copy->finished != never) continue;
    copy->signal = barrier.signal;
    copy->finished = barrier.phases + 1;
  }
}

Step Mbarriers::wait(Warp& warp, const ir::Op& op) {
  Registers& registers = warp.registers;
  Lanes& passed = passed_[warp.index];
  while (passed != warp.active()) {
    const int first = (warp.active() - passed).lowest();
    const Lanes alike = warp.active().where([&](int lane) {
      return registers.at(op.operands[1], lane) == registers.at(op.operands[1], first) &&
             registers.at(op.operands[2], lane) == registers.at(op.operands[2], first);
    });
    Barrier& barrier = find(warp, first, op, 0);
    const std::int64_t parity = registers.integer(op.operands[2], first);
    if (parity != 0 && parity != 1) violate(first, "misused barrier: a parity is 0 or 1, not {}", parity);
    if (barrier.phases % 2 == parity) {
      return warp.wait_for(
          fmt::format("the end of phase {} of the barrier at shared offset {}", barrier.phases, barrier.address));
    }
    for (const int lane : alike) {
      if (phases_seen(warp, lane, find(warp, lane, op, 0)) + 1 < barrier.phases) {
        violate(lane, "misused barrier: this wait for phase {} would also pass before the one before it has ended",
                barrier.phases - 1);
      }
    }
    warp.block->ordering.acquire(warp.index, alike, barrier.released);
    barrier.waits.push_back({warp.now(alike), &op});
    if (barrier.unseen_copy != nullptr && barrier.unseen_copy->finished <= barrier.phases)
      barrier.unseen_copy = nullptr;
    passed = passed | alike;
  }
  passed = {};
  return Step::done;
}

void Mbarriers::finish() const {
  for (const auto& [address, barrier] : barriers_) {
    if (barrier.unseen_copy != nullptr) {
      violate_with(barrier.unseen_copy->op, 0, "missing wait: the block ends with a load in flight");
    }
  }
}

}  // namespace warpkiln::sim::nvidia
