#include "sim/ordering.h"

#include <algorithm>
#include <cstddef>

#include "support/integers.h"

namespace warpkiln::sim {
namespace {

template <typename Rows>
auto place_of(Rows& rows, int block) {
  return std::partition_point(rows.begin(), rows.end(), [&](const auto& row) { return row.first < block; });
}

bool covers(const std::vector<Time>& row, const std::vector<Time>& other) {
  return row.size() >= other.size() &&
         std::equal(other.begin(), other.end(), row.begin(), [](Time theirs, Time ours) { return theirs <= ours; });
}

}  // namespace

Time Clock::at(int block, int entry) const {
  const auto place = place_of(rows_, block);
  if (place == rows_.end() || place->first != block || entry >= length(*place->second)) return 0;
  return (*place->second)[entry];
}

Clock::Row& Clock::own_row(int block) {
  auto place = place_of(rows_, block);
  if (place == rows_.end() || place->first != block) place = rows_.emplace(place, block, std::make_shared<Row>());
  if (place->second.use_count() > 1) place->second = std::make_shared<Row>(*place->second);
  return *place->second;
}

void Clock::raise(int block, int entry, Time time) {
  Row& row = own_row(block);
  if (entry >= length(row)) row.resize(entry + 1);
  row[entry] = std::max(row[entry], time);
}

void Clock::join(const Clock& other) {
  for (const auto& [block, theirs] : other.rows_) {
    const auto place = place_of(rows_, block);
    if (place == rows_.end() || place->first != block) {
      rows_.emplace(place, block, theirs);
    } else if (place->second == theirs || covers(*theirs, *place->second)) {
      place->second = theirs;
    } else {
      Row& row = own_row(block);
      row.resize(std::max(row.size(), theirs->size()));
      for (std::size_t entry = 0; entry < theirs->size(); ++entry) row[entry] = std::max(row[entry], (*theirs)[entry]);
    }
  }
}

// A row has an entry for each warp, then one for each thread, then the signals.
Ordering::Ordering(int block, int warps, int lanes)
    : block_(block), lanes_(lanes), entries_(warps + warps * lanes), warps_(warps) {
  for (Timeline& timeline : warps_) timeline.groups.push_back({Lanes::first(lanes), {}});
}

int Ordering::entry_of(int warp, int lane) const { return length(warps_) + warp * lanes_ + lane; }

void Ordering::converge(int warp) {
  std::vector<Group>& groups = warps_[warp].groups;
  for (; groups.size() > 1; groups.pop_back()) groups.front().clock.join(groups.back().clock);
  groups.front().lanes = Lanes::first(lanes_);
  groups.front().clock.raise(block_, warp, warps_[warp].time);
}

void Ordering::release(int warp, Lanes lanes, Clock& into) const {
  const Timeline& timeline = warps_[warp];
  for (const Group& group : timeline.groups) {
    if (!(group.lanes & lanes).empty()) into.join(group.clock);
  }
  for (const int lane : lanes) into.raise(block_, entry_of(warp, lane), timeline.time);
}

void Ordering::acquire(int warp, Lanes lanes, const Clock& from) {
  std::vector<Group>& groups = warps_[warp].groups;
  for (int at = length(groups) - 1; at >= 0; --at) {
    const Lanes inside = groups[at].lanes & lanes;
    if (inside.empty()) continue;
    if (inside != groups[at].lanes) groups.push_back({groups[at].lanes - lanes, groups[at].clock});
    groups[at].lanes = inside;
    groups[at].clock.join(from);
  }
}

void Ordering::fence_proxy(int warp, Lanes lanes) {
  warps_[warp].fences.push_back(now(warp, lanes));
  if (lanes == Lanes::first(lanes_)) warps_[warp].at_fence = clock(warp, 0);
}

const Clock& Ordering::clock(int warp, int lane) const {
  const std::vector<Group>& groups = warps_[warp].groups;
  return std::find_if(groups.begin(), groups.end(), [&](const Group& group) { return group.lanes.has(lane); })->clock;
}

Lanes Ordering::unknown_to(const Clock& clock, const Moment& earlier) const {
  if (clock.at(earlier.block, earlier.warp) >= earlier.time) return {};
  return earlier.lanes.where(
      [&](int lane) { return clock.at(earlier.block, entry_of(earlier.warp, lane)) < earlier.time; });
}

bool Ordering::precedes(const Moment& earlier, const Moment& later) const {
  if (earlier.time == never) return false;
  Moment others = earlier;
  if (earlier.block == later.block && earlier.warp == later.warp) others.lanes = earlier.lanes - later.lanes;
  return others.lanes.empty() || unknown_to(clock(later.warp, later.lanes.lowest()), others).empty();
}

bool Ordering::fenced_between(const Moment& earlier, const Moment& later) const {
  const std::vector<Moment>& fences = warps_[earlier.warp].fences;
  auto fence = std::partition_point(fences.begin(), fences.end(),
                                    [&](const Moment& moment) { return moment.time <= earlier.time; });
  Lanes unfenced = earlier.lanes;
  for (; fence != fences.end() && !unfenced.empty(); ++fence) {
    if (!precedes({block_, earlier.warp, fence->lanes & unfenced, fence->time}, later)) return false;
    unfenced = unfenced - fence->lanes;
  }
  return unfenced.empty();
}

}  // namespace warpkiln::sim
