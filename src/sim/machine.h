// The state of a simulated launch, and what every instruction needs of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/argument.h"
#include "ir/ir.h"
#include "sim/buffer.h"
#include "sim/lanes.h"
#include "sim/ordering.h"
#include "sim/races.h"
#include "sim/registers.h"
#include "sim/simulator.h"

namespace warpkiln::sim {

class InstructionSet;
struct Launch;

/// What a vendor, or one of its chips, decides.
struct Architecture {
  int lanes;
  int most_shared_bytes;
  int banks;
  /// Whether `shuffle` and `vote_any` order the accesses of a warp's lanes, as `sync_warp` does.
  bool shuffles_order_lanes;
  /// Whether a barrier orders accesses to global memory, and not only those to shared memory.
  bool barriers_order_global;
  /// For one block.
  std::function<std::unique_ptr<InstructionSet>(const Launch&)> make_instructions;
};

struct Launch {
  Launch(const ir::Kernel& kernel, int blocks, std::span<const ir::Argument> arguments, Architecture chip);

  Architecture architecture;
  const ir::Kernel* kernel;
  std::span<const ir::Argument> arguments;
  int blocks;
  int lanes;
  int warps;
  int shared_bytes;
  RegisterPlan registers;
  std::map<ir::Value, Buffer> buffers;  ///< Tensors too, also under the names of their tensor maps.

  RaceDetector global_races{Space::global, architecture.barriers_order_global};
  std::map<std::uint64_t, Clock> released;  ///< By the atomics on each address.
  std::deque<Event> events;
  Statistics statistics;
};

enum class Step : std::uint8_t { done, blocked };

struct Warp;

/// One vendor's instructions, with the state that they keep in one block.
class InstructionSet {
 public:
  InstructionSet() = default;
  InstructionSet(const InstructionSet&) = delete;
  InstructionSet& operator=(const InstructionSet&) = delete;
  virtual ~InstructionSet() = default;

  /// An op that is blocked is run again when the block has made progress.
  virtual Step run(Warp& warp, const ir::Op& op) = 0;
  /// Sees each op but those of control, before it runs.
  virtual void observe(Warp& /*warp*/, const ir::Op& /*op*/) {}
  /// Control flow has given a value a new name.
  virtual void renamed(Warp& /*warp*/, ir::Value /*from*/, ir::Value /*to*/) {}
  /// The warp has come to its end. `last` says that it ends the block.
  virtual void finish(Warp& warp, bool last) = 0;
};

struct NamedBarrier {
  int signal = 0;
  Time phases = 0;  ///< That have ended.
  int threads = 0;  ///< That the running phase waits for.
  std::vector<int> arrived_warps;
  Clock gathered;
  Clock released;
};

struct ThreadBlock {
  ThreadBlock(Launch& launch, int index);

  Launch* launch;
  int index;
  std::vector<std::byte> shared;
  RaceDetector shared_races{Space::shared};
  std::map<std::uint64_t, Clock> released;  ///< By the atomics on each offset.
  Ordering ordering;
  std::vector<NamedBarrier> named_barriers;
  std::unique_ptr<InstructionSet> instructions;
  std::uint64_t progress = 0;  ///< Counts the changes that a blocked warp may be waiting for.
};

/// A region that a warp is inside.
struct Frame {
  const ir::Block* block = nullptr;
  const ir::Op* owner = nullptr;
  Lanes active;
  Lanes otherwise;  ///< Of an `if_else`, the lanes that are yet to run its second region.
  std::size_t next = 0;
  int rounds = 0;
};

struct Warp {
  Warp(ThreadBlock& block, int index);

  [[nodiscard]] Launch& launch() const { return *block->launch; }
  [[nodiscard]] const Buffer& buffer(ir::Value value) const { return launch().buffers.at(value); }
  [[nodiscard]] Lanes all() const { return Lanes::first(launch().lanes); }
  [[nodiscard]] Lanes active() const { return frames.back().active; }
  [[nodiscard]] Moment now(Lanes lanes) const { return block->ordering.now(index, lanes); }
  [[nodiscard]] Time time() const { return now({}).time; }
  /// Null once it has run the last.
  [[nodiscard]] const ir::Op* next_op() const;

  /// For an op that the whole warp must run together.
  void require_all_lanes() const;
  /// The same, for one that also orders the lanes' accesses.
  void converge() const;
  /// A scalar that must be the same in every lane.
  std::int64_t uniform(ir::Value value, const char* what);

  /// An event that has finished when the op has.
  [[nodiscard]] Event& event(const ir::Op& op) const;
  /// An event that stays in flight until a wait finishes it.
  [[nodiscard]] Event& open_event(const ir::Op& op, Proxy proxy) const;

  Step wait_for(std::string what);

  ThreadBlock* block;
  int index;
  Registers registers;
  std::vector<Frame> frames;
  std::map<ir::Value, std::vector<std::optional<Element>>> private_buffers;  ///< Lane after lane.

  std::string waiting_for;
  std::optional<std::uint64_t> blocked_at;  ///< The block's progress when the next op last failed to go on.
  std::optional<Time> awaited_phase;        ///< Of the named barrier at which it has arrived.
  int barriers_passed = 0;
};

}  // namespace warpkiln::sim
