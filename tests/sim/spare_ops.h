// The ordering rules by which a kernel can do without one of its ops. They read the kernel's text, and owe nothing to
// the simulator.
#pragma once

#include <algorithm>
#include <functional>
#include <string_view>
#include <vector>

#include "ir/ir.h"
#include "sim/mutants.h"
#include "support/integers.h"

namespace warpkiln::sim {

using OpTest = std::function<bool(const ir::Op&)>;
using Ops = std::vector<const ir::Op*>;

inline OpTest is_one_of(const std::vector<ir::Opcode>& codes) {
  return [codes](const ir::Op& op) { return std::count(codes.begin(), codes.end(), op.code) > 0; };
}

inline bool has(const Ops& ops, const OpTest& holds) {
  return std::any_of(ops.begin(), ops.end(), [&](const ir::Op* op) { return holds(*op); });
}

/// Finds the ops on every path from a site, forward or backward, as far as the first that `stops`.
class Paths {
 public:
  static Ops before(const Site& site, const OpTest& stops) { return Paths(-1, stops).from(site); }
  static Ops after(const Site& site, const OpTest& stops) { return Paths(1, stops).from(site); }

 private:
  Paths(int step, const OpTest& stops) : step_(step), stops_(stops) {}

  Ops from(const Site& start) {
    for (const Site* site = &start; passes(*site->block, site->index + step_) && site->owner;
         site = site->owner.get()) {
      if (site->owner->op().code != ir::Opcode::if_else) passes(*site->block);
    }
    return found_;
  }

  bool passes(const ir::Block& block) { return passes(block, step_ > 0 ? 0 : length(block.ops) - 1); }

  bool passes(const ir::Block& block, int index) {
    for (; index >= 0 && index < length(block.ops); index += step_) {
      const ir::Op& op = block.ops[index];
      if (stops_(op)) return false;
      found_.push_back(&op);
      bool through = op.code != ir::Opcode::if_else;
      for (const ir::Block& region : op.regions) through = passes(region) || through;
      if (!through) return false;
    }
    return true;
  }

  int step_;
  OpTest stops_;
  Ops found_;
};

class SpareOp {
 public:
  /// With `deep_rings`, the rings that a loop fills have more than one slot.
  SpareOp(const Site& site, bool deep_rings)
      : site_(site), deep_rings_(deep_rings), definitions_(ir::definitions(*site.kernel)) {}

  /// Empty if no rule says that the op is spare.
  [[nodiscard]] std::string_view rule() const {
    switch (site_.op().code) {
      case sync_warp: return of_sync_warp();
      case sync_threads: return of_sync_threads();
      case fence_proxy: return of_fence_proxy();
      case copy_commit:
      case copy_wait: return of_copy_group();
      case mover_wait: return of_mover_wait();
      default: return "";
    }
  }

 private:
  using enum ir::Opcode;

  /// The first shared buffer that the op reads or writes.
  [[nodiscard]] ir::Value shared_buffer(const ir::Op& op) const {
    for (const ir::Value operand : op.operands) {
      const ir::Op* maker = definitions_[operand.id];
      if (maker != nullptr && maker->code == allocate && maker->attributes.text("space") == "shared") {
        return op.code == shared_address ? ir::Value{} : operand;
      }
    }
    return {};
  }

  [[nodiscard]] bool kernel_has(const OpTest& holds) const {
    const std::vector<ir::Op>& ops = site_.kernel->body.ops;
    return std::any_of(ops.begin(), ops.end(), [&](const ir::Op& op) { return ir::any_within(op, holds); });
  }

  [[nodiscard]] bool is_operand_of(ir::Value buffer, const OpTest& kind) const {
    return kernel_has(
        [&](const ir::Op& op) { return kind(op) && std::count(op.operands.begin(), op.operands.end(), buffer) > 0; });
  }

  /// Threads fill one ring and then another, and nobody reads between the waits for the two.
  [[nodiscard]] std::string_view of_covered_fill() const {
    Ops signals = Paths::after(site_, is_one_of({}));
    std::erase_if(signals, [](const ir::Op* op) { return !is_one_of({fence_proxy, sync_warp, barrier_arrive})(*op); });
    const auto own =
        std::find_if(signals.begin(), signals.end(), [](const ir::Op* op) { return op->code == barrier_arrive; });
    if (signals.end() - own < 4 || own[1]->code != fence_proxy || own[2]->code != sync_warp ||
        own[3]->code != barrier_arrive || own[3]->operands[0] == own[0]->operands[0]) {
      return "";
    }
    bool between = false;
    bool read_between = false;
    ir::walk(site_.kernel->body, [&](const ir::Op& op) {
      if (op.code == barrier_wait && op.operands[0] == own[0]->operands[0]) between = true;
      if (op.code == barrier_wait && op.operands[0] == own[3]->operands[0]) between = false;
      read_between |= between && (op.code == wgmma || op.code == load_matrix || (op.code == read && shared_buffer(op)));
    });
    return read_between ? "" : "the next fill's fence and arrival cover this one too, and come before any read";
  }

  [[nodiscard]] std::string_view of_sync_warp() const {
    const OpTest meets = is_one_of({sync_warp, shuffle, vote_any, sync_threads, arrive_threads, load_matrix,
                                    store_matrix, mma, wgmma_fence, wgmma, wgmma_commit, wgmma_wait});
    const OpTest matters = [&](const ir::Op& op) {
      return shared_buffer(op) || op.code == fence_proxy || op.code == tensor_store_wait;
    };
    if (!has(Paths::before(site_, meets), matters)) return "the lanes have just met in another op";
    if (!has(Paths::after(site_, meets), matters)) return "the lanes meet in another op before it matters";
    return of_covered_fill();
  }

  [[nodiscard]] bool conflict(const ir::Op& earlier, const ir::Op& later) const {
    const OpTest reads =
        is_one_of({read, load_matrix, load_transposed, tensor_store, barrier_wait, barrier_arrive, wgmma});
    if (earlier.code == mover_wait) return reads(later) && is_operand_of(shared_buffer(later), is_one_of({mover_load}));
    if (earlier.code == copy_wait) return reads(later) && is_operand_of(shared_buffer(later), is_one_of({copy_async}));
    if (reads(earlier) && reads(later)) return false;
    if (earlier.code == wgmma || earlier.code == wgmma_wait) return shared_buffer(later) && !reads(later);
    if (later.code == wgmma) return static_cast<bool>(shared_buffer(earlier));
    return shared_buffer(earlier) && shared_buffer(earlier) == shared_buffer(later);
  }

  /// On AMD's chips threads fill slots too. Buffers of i32 are no rings of tiles.
  [[nodiscard]] bool fills_slot(const ir::Op& later) const {
    return later.code == copy_async || later.code == mover_load ||
           (later.code == write && site_.kernel->attributes.has("chip") &&
            site_.kernel->type(shared_buffer(later)).element != DType::i32);
  }

  [[nodiscard]] std::string_view of_sync_threads() const {
    const OpTest meets = [&](const ir::Op& op) {
      return op.code == sync_threads && op.operands == site_.op().operands;
    };
    const auto touching = [&](Ops ops) {
      const OpTest waits = is_one_of({copy_wait, mover_wait, wgmma, wgmma_wait});
      std::erase_if(ops, [&](const ir::Op* op) { return !shared_buffer(*op) && !waits(*op); });
      return ops;
    };
    const Ops after = touching(Paths::after(site_, meets));
    bool refills = false;
    for (const ir::Op* earlier : touching(Paths::before(site_, meets))) {
      for (const ir::Op* later : after) {
        if (!conflict(*earlier, *later)) continue;
        if (!deep_rings_ || !fills_slot(*later)) return "";
        refills = true;
      }
    }
    return refills ? "the copies after it go to another slot of the ring"
                   : "no buffer is written on one side and used on the other, between the barriers around it";
  }

  [[nodiscard]] std::string_view of_fence_proxy() const {
    const OpTest seen_by_engines = [&](const ir::Op& op) {
      return is_one_of({read, write, load_matrix, store_matrix})(op) && shared_buffer(op) &&
             is_operand_of(shared_buffer(op), is_one_of({shared_address, tensor_load, tensor_store}));
    };
    const Ops before = Paths::before(site_, is_one_of({fence_proxy}));
    return has(before, seen_by_engines) ? of_covered_fill()
                                        : "neither TMA nor wgmma uses the buffers touched since the last fence";
  }

  [[nodiscard]] std::string_view of_copy_group() const {
    if (!kernel_has(is_one_of({copy_async}))) return "the kernel has no cp.async";
    const ir::Opcode code = site_.op().code;
    const Ops after = Paths::after(site_, is_one_of({code}));
    if (code == copy_commit) return has(after, is_one_of({copy_wait})) ? "" : "the next commit takes its copies too";
    const OpTest needs_it = [&](const ir::Op& op) { return conflict(site_.op(), op); };
    return has(after, needs_it) ? "" : "another wait comes before anything that was copied is read";
  }

  static bool drains(const ir::Op& op) { return op.code == mover_wait && op.attributes.count("in_flight") == 0; }

  /// Whether the site's branch has a twin, under the same condition and with no wait between, that drains too.
  [[nodiscard]] bool has_draining_twin() const {
    const Site& branch = *site_.owner;
    if (site_.block != &branch.op().regions[1]) return false;
    const std::vector<ir::Op>& ops = branch.block->ops;
    for (const int step : {-1, 1}) {
      for (int at = branch.index + step; at >= 0 && at < length(ops) && ops[at].code != mover_wait; at += step) {
        if (ops[at].code == if_else && ops[at].operands == branch.op().operands && drains(ops[at].regions[1].ops[0]))
          return true;
      }
    }
    return false;
  }

  [[nodiscard]] std::string_view of_mover_wait() const {
    const OpTest starts = is_one_of({mover_load});
    if (!has(Paths::before(site_, drains), starts)) return "an earlier wait has left nothing in flight";
    // The mover has no empty groups, so a branch that skips a copy waits, lest a later wait count that copy.
    if (site_.owner && site_.owner->op().code == if_else && ir::any_within(site_.owner->op(), starts)) {
      if (has_draining_twin()) return "a branch that is taken with this one waits too";
      const bool counted = has(Paths::after(site_, drains), is_one_of({mover_wait}));
      return counted ? "" : "it stands in for a skipped copy, and the next wait counts none";
    }
    return has(Paths::after(site_, is_one_of({mover_wait})), [&](const ir::Op& op) { return conflict(site_.op(), op); })
               ? ""
               : "another wait comes before anything that was copied is read";
  }

  Site site_;
  bool deep_rings_;
  Ops definitions_;
};

}  // namespace warpkiln::sim
