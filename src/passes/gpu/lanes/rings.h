// A ring is a buffer of slots, and in each thread a position for filling and one for emptying. Where the target has
// them, each slot has a "full" and a "free" barrier; elsewhere `await_copies` has made the team meet.
#pragma once

#include <functional>
#include <map>

#include "passes/gpu/lanes/lowering.h"

namespace warpkiln::passes::lanes {

class Rings {
 public:
  /// The warps that fill slots, that relay tiles and that read them, and `all` those that read messages.
  struct Warps {
    int fillers, relayers, readers, all;
  };

  Rings(Lowering& lowering, Warps warps) : lowering_(lowering), warps_(warps) {}

  void declare(const ir::Op& op);
  void fill(const ir::Op& op);
  void relay(const ir::Op& op);
  void deposit(const ir::Op& op);
  void receive(const ir::Op& op);
  void release(const ir::Op& op);
  /// `compute` lowers the op's region.
  void post(const ir::Op& op, const std::function<ir::Values()>& compute);
  void collect(const ir::Op& op);
  /// Before a team ends: no thread may leave a copy of its own in flight.
  void drain();

 private:
  struct Ring {
    int depth = 0;
    int slot_elements = 0;
    int alignment_bytes = 4;
    bool by_engine = true;
    bool by_copies = false;  ///< Each thread starts some of a tile, and the slot's barrier waits for them.
    bool through_registers = false;
    bool streams = false;
    bool holds_tiles = false;
    bool feeds_relay = false;
    bool fed_by_relay = false;
    DType element = DType::i32;
    int first = 0;    ///< Where its slots start in their buffer.
    int carried = 0;  ///< The most elements that wait in one thread's registers.
    ir::Value slots, barriers, positions, waiting;
  };
  enum End : int { filling, emptying };
  struct Turn {
    Index stage, lap;  ///< The lap is 0 or 1.
  };

  [[nodiscard]] bool has_barriers() const { return lowering_.target.copy_engine == target::CopyEngine::tensor; }
  [[nodiscard]] Ring measure(const ir::Op& declaration) const;
  [[nodiscard]] layout::Layout slot_layout(const ir::Op& fill, const ir::Type& type) const;
  [[nodiscard]] layout::Layout carrier_layout(const ir::Op& fill, const ir::Type& type) const;
  void add(const ir::Op& declaration, Ring ring);
  static SharedTile slot_of(const Ring& ring, const Turn& turn, const layout::Layout& layout);
  Turn advance(const Ring& ring, End end);
  void wait_until_free(const Ring& ring, const Turn& turn);
  void wait_until_full(const Ring& ring, const Turn& turn);
  void arrive_for_warp(const ir::Value& barriers, Index which);

  Lowering& lowering_;
  Warps warps_;
  std::map<ir::Value, Ring> rings_;
  bool team_has_copied_ = false;
};

}  // namespace warpkiln::passes::lanes
