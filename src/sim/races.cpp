#include "sim/races.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "sim/violation.h"

namespace warpkiln::sim {
namespace {

bool replaces_contents(Touch touch) { return touch == Touch::write || touch == Touch::reserve; }

bool conflict(Touch earlier, Touch later) { return earlier != later || replaces_contents(later); }

/// Whether all that is ordered after `later` is ordered after `earlier` too, which can then be forgotten.
bool supersedes(const Access& later, const Access& earlier) {
  return later.touch == earlier.touch && later.event->warp == earlier.event->warp &&
         later.event->block == earlier.event->block && later.event->op->code == earlier.event->op->code &&
         (earlier.lanes - later.lanes).empty();
}

std::string_view noun(Touch touch) {
  if (touch == Touch::atomic) return "atomic";
  return touch == Touch::read ? "read" : "write";
}

std::string describe(const Access& access) {
  const std::string lane =
      access.lanes == Lanes::only(access.lanes.lowest()) ? fmt::format(", lane {}", access.lanes.lowest()) : "";
  return fmt::format("a {} by block {}, warp {}{}", access.touch == Touch::atomic ? "change" : noun(access.touch),
                     access.event->block, access.event->warp, lane);
}

}  // namespace

RaceDetector::Cell& RaceDetector::cell_at(std::uint64_t address) {
  const std::uint64_t cell = address / cell_bytes;
  if (last_page_ == nullptr || cell / page_cells != last_page_number_) {
    last_page_number_ = cell / page_cells;
    last_page_ = &pages_[last_page_number_];
  }
  return (*last_page_)[cell % page_cells];
}

bool RaceDetector::record(const Ordering& ordering, const Access& access, std::uint64_t address, int bytes) {
  bool repeated = false;
  while (bytes > 0) {
    const int first = static_cast<int>(address % cell_bytes);
    const int count = std::min(bytes, cell_bytes - first);
    repeated |= record_in(cell_at(address), ordering, {access, ((1U << count) - 1) << first}, address);
    address += count;
    bytes -= count;
  }
  return repeated;
}

bool RaceDetector::record_in(Cell& cell, const Ordering& ordering, const Record& record, std::uint64_t address) {
  const Access& access = record.access;
  bool repeated = false;
  bool merged = false;
  bool emptied = false;
  unsigned written = 0;
  for (Record& old : cell) {
    if ((old.bytes & record.bytes) == 0) continue;
    if (old.access.touch != Touch::read) written |= old.bytes;
    if (old.access.event == access.event) {
      repeated = access.touch == Touch::write;
      if (old.bytes == record.bytes) {
        old.access.lanes = old.access.lanes | access.lanes;
        merged = true;
      }
      continue;
    }
    if (conflict(old.access.touch, access.touch)) check_order(ordering, old.access, access, address);
    if (replaces_contents(access.touch) || supersedes(access, old.access)) {
      old.bytes &= ~record.bytes;
      emptied |= old.bytes == 0;
    }
  }
  if (space_ == Space::shared && !replaces_contents(access.touch) && (record.bytes & ~written) != 0) {
    violate(access.lanes.lowest(), "read of unwritten memory: nothing was written at shared offset {}", address);
  }
  if (emptied) std::erase_if(cell, [](const Record& old) { return old.bytes == 0; });
  if (!merged) cell.push_back(record);
  return repeated;
}

void RaceDetector::check_order(const Ordering& ordering, const Access& earlier, const Access& later,
                               std::uint64_t address) const {
  const Event& event = *earlier.event;
  const int lane = later.lanes.lowest();
  const auto report = [&](std::string_view rule, std::string_view relation, std::string_view reason) {
    const std::string place = space_ == Space::shared ? fmt::format("shared offset {}", address) : "global memory";
    violate_with(event.op, lane, "{}: this {} of {} {} {}{}", rule, noun(later.touch), place, relation,
                 describe(earlier), reason);
  };
  if (earlier.touch == Touch::reserve) report("misused barrier", "follows", ", which made it a barrier");
  if (event.signal >= 0) {
    const auto has_ended = [&](const Clock& clock) { return clock.at(event.block, event.signal) >= event.finished; };
    if (!has_ended(ordering.clock(later.event->warp, lane)))
      report("missing wait", "may overlap", ", whose barrier's phase this thread has not seen end");
    if (event.proxy == Proxy::generic && later.event->proxy == Proxy::async &&
        !has_ended(ordering.clock_at_fence(later.event->warp))) {
      report("missing proxy fence", "uses the async proxy after", ", and this warp ran no fence after it saw that end");
    }
    return;
  }
  if (event.finished == never) report("missing wait", "may overlap", ", which is still in flight");

  const Moment before{event.block, event.warp, earlier.lanes, event.finished};
  const Moment now = ordering.now(later.event->warp, later.lanes);
  if (!ordering.precedes(before, now)) report("race", "is not ordered after", "");
  if (!barriers_order_ && event.block == now.block && event.warp != now.warp) {
    report("race", "follows", ", but this chip's barriers do not order global memory");
  }
  // A `fence_proxy` covers shared memory alone.
  if (event.proxy == Proxy::generic && later.event->proxy == Proxy::async &&
      (space_ != Space::shared || !ordering.fenced_between(before, now))) {
    report("missing proxy fence", "uses the async proxy after", ", which ran no fence before it let this one go on");
  }
}

void CommitGroups::wait(int in_flight, Time now) {
  finished_ = std::max(finished_, committed_ - in_flight);
  auto open = open_.begin();
  for (; open != open_.end() && finished(open->first); ++open) {
    if (open->second->signal < 0) open->second->finished = now;
  }
  open_.erase(open_.begin(), open);
}

}  // namespace warpkiln::sim
