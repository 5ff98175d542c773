#include "sim/simulator.h"

#include <algorithm>
#include <array>
#include <list>
#include <random>
#include <string>
#include <vector>

#include "sim/amd/instructions.h"
#include "sim/control.h"
#include "sim/machine.h"
#include "sim/nvidia/instructions.h"
#include "sim/violation.h"
#include "support/error.h"

namespace warpkiln::sim {
namespace {

constexpr int resident_blocks = 3;

/// How warps interleave.
struct Policy {
  int longest_turn;  ///< In ops.
  int unfairness;    ///< One warp may get 2 to this power times as many turns as another.
};
constexpr std::array<Policy, 4> policies{{{256, 0}, {4096, 8}, {16, 8}, {4, 0}}};

struct Resident {
  Resident(Launch& launch, int index) : block(launch, index), unfinished(launch.warps) {
    for (int warp = 0; warp < launch.warps; ++warp) warps.emplace_back(block, warp);
  }

  ThreadBlock block;
  std::vector<Warp> warps;
  std::vector<std::uint64_t> weights;
  int unfinished;
};

bool can_run(const Warp& warp) { return !warp.frames.empty() && warp.blocked_at != warp.block->progress; }

class Scheduler {
 public:
  Scheduler(Launch& launch, std::uint64_t seed)
      : launch_(&launch), policy_(policies.at(seed % policies.size())), random_(seed) {}

  void run() {
    // Nothing promises that blocks start in order, but GPUs do start them so, and kernels that wait rely on it.
    for (int started = 0; started < launch_->blocks || !residents_.empty();) {
      while (started < launch_->blocks && residents_.size() < resident_blocks) start(started++);
      give_turn();
      residents_.remove_if([](const Resident& resident) { return resident.unfinished == 0; });
    }
  }

 private:
  void start(int index) {
    Resident& resident = residents_.emplace_back(*launch_, index);
    for (int warp = 0; warp < launch_->warps; ++warp) {
      resident.weights.push_back(std::uint64_t{1} << random_() % (policy_.unfairness + 1));
    }
  }

  void give_turn() {
    std::uint64_t total = 0;
    for (const Resident& resident : residents_) {
      const std::uint64_t before = total;
      for (const Warp& warp : resident.warps) total += can_run(warp) ? resident.weights[warp.index] : 0;
      if (total == before) report_deadlock(resident);
    }
    std::uint64_t draw = random_() % std::max<std::uint64_t>(total, 1);
    for (Resident& resident : residents_) {
      for (Warp& warp : resident.warps) {
        const std::uint64_t weight = can_run(warp) ? resident.weights[warp.index] : 0;
        if (draw < weight) return take_turn(resident, warp);
        draw -= weight;
      }
    }
  }

  void take_turn(Resident& resident, Warp& warp) {
    try {
      for (std::uint64_t ops = 1 + random_() % policy_.longest_turn; ops > 0; --ops) {
        if (warp.next_op() == nullptr) {
          resident.block.instructions->finish(warp, --resident.unfinished == 0);
          warp.frames.clear();
          return;
        }
        if (step(warp) == Step::blocked) {
          warp.blocked_at = resident.block.progress;
          return;
        }
      }
    } catch (const Violation& violation) {
      report(warp, violation);
    }
  }

  [[noreturn]] void report(const Warp& warp, const Violation& violation) const {
    const ir::Kernel& kernel = *launch_->kernel;
    const ir::Op* op = warp.next_op();
    fail<Fault>("{}\n  in block {}, warp {}, lane {} of `{}`\n  at {}{}", violation.what(), warp.block->index,
                warp.index, violation.lane, kernel.name, op != nullptr ? printed_line(kernel, *op) : "its end",
                violation.other != nullptr ? "\n  after " + printed_line(kernel, *violation.other) : "");
  }

  [[noreturn]] void report_deadlock(const Resident& resident) const {
    const ir::Kernel& kernel = *launch_->kernel;
    std::string message = fmt::format("deadlock in block {} of `{}`", resident.block.index, kernel.name);
    for (const Warp& warp : resident.warps) {
      message += warp.frames.empty() ? fmt::format("\n  warp {} has ended", warp.index)
                                     : fmt::format("\n  warp {} waits for {}\n    at {}", warp.index, warp.waiting_for,
                                                   printed_line(kernel, *warp.next_op()));
    }
    throw Fault(message);
  }

  Launch* launch_;
  Policy policy_;
  std::mt19937_64 random_;
  std::list<Resident> residents_;
};

}  // namespace

Statistics simulate(const ir::Kernel& kernel, int blocks, std::span<const ir::Argument> arguments, std::uint64_t seed) {
  require(kernel.level == ir::Level::lane && kernel.attributes.has("threads"),
          "the simulator runs a GPU's Lane IR, and `{}` is not that", kernel.name);
  Launch launch(
      kernel, blocks, arguments,
      kernel.attributes.has("chip") ? amd::architecture(kernel.attributes.text("chip")) : nvidia::architecture());
  Scheduler(launch, seed).run();
  return launch.statistics;
}

}  // namespace warpkiln::sim
