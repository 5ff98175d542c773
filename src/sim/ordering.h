// Happens-before, by vector clocks.
//
// Each warp counts the ops it runs: that is its time. A clock says up to which time each warp, and each single lane, is
// known to have run. If lane 0 of warp 3 arrives at a barrier at time 70, the barrier's clock gets "lane 0 of warp 3:
// 70". Whoever then passes the barrier may overwrite what that lane read at time 65, but not what lane 1 read. Had the
// warp met in a `sync_warp` at time 68, the clock would also hold "all of warp 3: 68".
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "sim/lanes.h"

namespace warpkiln::sim {

using Time = std::uint32_t;
inline constexpr Time never = std::numeric_limits<Time>::max();

/// A row of times for each block that is known of. Clocks share rows until they differ.
class Clock {
 public:
  [[nodiscard]] Time at(int block, int entry) const;
  void raise(int block, int entry, Time time);
  void join(const Clock& other);

 private:
  using Row = std::vector<Time>;
  Row& own_row(int block);

  std::vector<std::pair<int, std::shared_ptr<Row>>> rows_;  ///< Sorted by block.
};

/// Some lanes of a warp, at one time.
struct Moment {
  int block = 0;
  int warp = 0;
  Lanes lanes;
  Time time = 0;
};

/// What each thread of one block knows to have happened.
class Ordering {
 public:
  Ordering(int block, int warps, int lanes);

  void tick(int warp) { ++warps_[warp].time; }
  [[nodiscard]] Moment now(int warp, Lanes lanes) const { return {block_, warp, lanes, warps_[warp].time}; }

  /// The warp's lanes meet, and each learns all that the others know.
  void converge(int warp);
  void release(int warp, Lanes lanes, Clock& into) const;
  void acquire(int warp, Lanes lanes, const Clock& from);
  void fence_proxy(int warp, Lanes lanes);

  /// A new entry of this block's row, in which a barrier counts its finished phases.
  int make_signal() { return entries_++; }

  [[nodiscard]] const Clock& clock(int warp, int lane) const;
  /// What the warp knew when it last ran a proxy fence with all its lanes.
  [[nodiscard]] const Clock& clock_at_fence(int warp) const { return warps_[warp].at_fence; }
  /// Those lanes of `earlier` that the clock does not know to have reached it.
  [[nodiscard]] Lanes unknown_to(const Clock& clock, const Moment& earlier) const;
  /// `later` is one lane, or a warp that has just converged.
  [[nodiscard]] bool precedes(const Moment& earlier, const Moment& later) const;
  /// Whether each lane of `earlier`, which is of this block, went on to run a proxy fence that precedes `later`.
  [[nodiscard]] bool fenced_between(const Moment& earlier, const Moment& later) const;

 private:
  struct Group {
    Lanes lanes;
    Clock clock;
  };
  struct Timeline {
    Time time = 0;
    std::vector<Group> groups;  ///< Lanes that know the same.
    std::vector<Moment> fences;
    Clock at_fence;
  };

  [[nodiscard]] int entry_of(int warp, int lane) const;

  int block_;
  int lanes_;
  int entries_;
  std::vector<Timeline> warps_;
};

}  // namespace warpkiln::sim
