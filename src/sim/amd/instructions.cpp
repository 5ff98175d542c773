#include "sim/amd/instructions.h"

#include <memory>
#include <vector>

#include "sim/amd/chips.h"
#include "sim/amd/fragments.h"
#include "sim/amd/mover.h"
#include "sim/memory.h"
#include "sim/named_barriers.h"
#include "sim/violation.h"

namespace warpkiln::sim::amd {
namespace {

using ir::Opcode;

void run_exchange(Warp& warp, const ir::Op& op) {
  warp.require_all_lanes();
  const int distance = op.attributes.count("distance");
  const int lanes = warp.launch().lanes;
  if (distance >= lanes) violate(0, "bad operand: a wave of {} lanes has none at a distance of {}", lanes, distance);
  const std::span<const Element> from = warp.registers.all(op.operands[0]);
  const std::span<Element> to = warp.registers.all(op.result());
  for (std::size_t at = 0; at < to.size(); ++at) to[at] = from[at ^ distance];
}

void run_wave_mma(const Chip& chip, Warp& warp, const ir::Op& op) {
  warp.require_all_lanes();
  Registers& registers = warp.registers;
  multiply_fragments(chip, registers.element_type(op.operands[0]), registers.all(op.operands[0]),
                     registers.all(op.operands[1]), registers.all(op.operands[2]), registers.all(op.result()));
}

void run_load_transposed(Warp& warp, const ir::Op& op) {
  warp.require_all_lanes();
  run_read(warp, op);
  transpose_fragment(warp.registers.all(op.result()));
}

/// A workgroup has one barrier, whatever the op's id, and all its waves meet there.
Step run_workgroup_barrier(Warp& warp, const ir::Op& op) {
  const int threads = warp.launch().warps * warp.launch().lanes;
  if (op.attributes.count("threads") != threads) {
    violate(0, "misused barrier: s_barrier is for all {} threads of the block, not {}", threads,
            op.attributes.count("threads"));
  }
  return run_named_barrier(warp, op, 0);
}

class Instructions final : public InstructionSet {
 public:
  Instructions(const Chip& chip, const Launch& launch) : chip_(&chip), movers_(launch.warps) {}

  Step run(Warp& warp, const ir::Op& op) override {
    switch (op.code) {
      case Opcode::sync_threads: return run_workgroup_barrier(warp, op);
      case Opcode::exchange: run_exchange(warp, op); return Step::done;
      case Opcode::wave_mma: run_wave_mma(*chip_, warp, op); return Step::done;
      case Opcode::keep_order: return Step::done;
      default: break;
    }
    if (chip_->has_mover) {
      switch (op.code) {
        case Opcode::load_transposed: run_load_transposed(warp, op); return Step::done;
        case Opcode::mover_load: movers_[warp.index].load(warp, op); return Step::done;
        case Opcode::mover_wait: movers_[warp.index].wait(warp, op); return Step::done;
        default: break;
      }
    }
    violate(warp.active().lowest(), "bad instruction: {} has no `{}`", chip_->name, ir::info(op.code).name);
  }

  void finish(Warp& warp, bool /*last*/) override { movers_[warp.index].finish(); }

 private:
  const Chip* chip_;
  std::vector<Mover> movers_;  ///< By wave.
};

}  // namespace

Architecture architecture(std::string_view chip_name) {
  const Chip& chip = chip_named(chip_name);
  return {.lanes = chip.lanes,
          .most_shared_bytes = chip.shared_bytes,
          .banks = chip.banks,
          // To clang these builtins touch no memory, so it may move accesses across them.
          .shuffles_order_lanes = false,
          // The fences around s_barrier are "local".
          .barriers_order_global = false,
          .make_instructions = [&chip](const Launch& launch) { return std::make_unique<Instructions>(chip, launch); }};
}

}  // namespace warpkiln::sim::amd
