// Who last touched each byte, and whether a new access is ordered after them.
//
// An asynchronous op moves its data when it is issued, and its accesses stay open until a wait proves them finished.
// Whatever conflicts with an open access is a fault. So no kernel that passes can tell this from a copy that finishes
// as late as the rules allow, or at any time before.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/ir.h"
#include "sim/lanes.h"
#include "sim/ordering.h"

namespace warpkiln::sim {

enum class Proxy : std::uint8_t { generic, async };
enum class Space : std::uint8_t { global, shared, thread };

/// One run of an op that touches memory.
struct Event {
  const ir::Op* op = nullptr;
  int block = 0;
  int warp = 0;
  Proxy proxy = Proxy::generic;
  Time finished = never;  ///< In the warp's time, or else in that of `signal`.
  int signal = -1;        ///< Of the barrier that tells of its end.
};

enum class Touch : std::uint8_t {
  read,
  write,
  atomic,
  reserve,  ///< Makes the bytes a barrier's, for good.
};

struct Access {
  const Event* event = nullptr;
  Lanes lanes;  ///< One lane, or a warp that has just converged.
  Touch touch = Touch::read;
};

class RaceDetector {
 public:
  /// Shared memory starts unwritten, and global memory written.
  explicit RaceDetector(Space space, bool barriers_order = true) : space_(space), barriers_order_(barriers_order) {}

  /// Checks an access and remembers it. Returns whether another lane has written these bytes in the same event.
  bool record(const Ordering& ordering, const Access& access, std::uint64_t address, int bytes);

 private:
  static constexpr int cell_bytes = 16;
  static constexpr int page_cells = 256;

  struct Record {
    Access access;
    unsigned bytes;  ///< A bit for each byte of the cell.
  };
  using Cell = std::vector<Record>;
  using Page = std::array<Cell, page_cells>;

  Cell& cell_at(std::uint64_t address);
  bool record_in(Cell& cell, const Ordering& ordering, const Record& record, std::uint64_t address);
  void check_order(const Ordering& ordering, const Access& earlier, const Access& later, std::uint64_t address) const;

  Space space_;
  bool barriers_order_;
  std::unordered_map<std::uint64_t, Page> pages_;
  std::uint64_t last_page_number_ = 0;
  Page* last_page_ = nullptr;
};

/// Asynchronous events that finish by committing groups and waiting for all but the newest.
class CommitGroups {
 public:
  void add(Event& event) { open_.emplace_back(uncommitted(), &event); }
  void commit() { ++committed_; }
  void wait(int in_flight, Time now);

  /// The number of the group that is being filled. Groups count from 1.
  [[nodiscard]] int uncommitted() const { return committed_ + 1; }
  [[nodiscard]] bool finished(int group) const { return group <= finished_; }
  /// Null if all have finished.
  [[nodiscard]] const Event* oldest() const { return open_.empty() ? nullptr : open_.front().second; }

 private:
  std::vector<std::pair<int, Event*>> open_;
  int committed_ = 0;
  int finished_ = 0;
};

}  // namespace warpkiln::sim
