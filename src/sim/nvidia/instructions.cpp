#include "sim/nvidia/instructions.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "sim/named_barriers.h"
#include "sim/nvidia/async_copies.h"
#include "sim/nvidia/hardware.h"
#include "sim/nvidia/matrices.h"
#include "sim/nvidia/mbarriers.h"
#include "sim/nvidia/tensor_copies.h"
#include "sim/nvidia/warpgroups.h"
#include "sim/nvidia/wgmma.h"
#include "sim/violation.h"
#include "support/error.h"

namespace warpkiln::sim::nvidia {
namespace {

using ir::Opcode;

void run_shared_address(Warp& warp, const ir::Op& op) {
  const Buffer& buffer = warp.buffer(op.operands[0]);
  for (const int lane : warp.active()) {
    const std::int64_t offset = buffer.offset + warp.registers.integer(op.operands[1], lane) * buffer.element_bytes;
    warp.registers.at(op.result(), lane) = from_integer(static_cast<std::int64_t>(shared_base) + offset, DType::i32);
  }
}

void run_permute_bytes(Warp& warp, const ir::Op& op) {
  Registers& registers = warp.registers;
  const std::span<Element> results = registers.all(op.result());
  for (std::size_t at = 0; at < results.size(); ++at) {
    const Element bytes = registers.all(op.operands[0])[at] | registers.all(op.operands[1])[at] << 32;
    results[at] = 0;
    for (int place = 0; place < 4; ++place) {
      const Element selector = registers.all(op.operands[2])[at] >> 4 * place;
      const Element byte = bytes >> 8 * (selector & 7) & 0xFF;
      results[at] |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * place;
    }
  }
}

bool starts_early(const ir::Kernel& kernel) {
  bool waits = false;
  ir::walk(kernel.body, [&](const ir::Op& op) { waits |= op.code == Opcode::await_launches; });
  return waits;
}

bool touches_global_memory(const ir::Kernel& kernel, const ir::Op& op) {
  if (ir::is_pure(op.code) || op.code == Opcode::prefetch) return false;
  if (op.code == Opcode::read && op.attributes.has("early")) return false;
  return std::ranges::any_of(op.operands, [&](ir::Value operand) {
    return kernel.type(operand).kind == ir::Kind::tensor || kernel.type(operand).kind == ir::Kind::tensor_map;
  });
}

class Instructions final : public InstructionSet {
 public:
  explicit Instructions(const Launch& launch)
      : warpgroups_(launch),
        tensor_copies_(launch),
        async_copies_(launch),
        wgmmas_(launch.warps, Wgmmas(launch)),
        awaiting_launches_(launch.warps, starts_early(*launch.kernel)) {}

  Step run(Warp& warp, const ir::Op& op) override {
    switch (op.code) {
      case Opcode::sync_threads:
      case Opcode::arrive_threads: return run_named_barrier(warp, op, warp.uniform(op.operands[0], "the barrier's id"));
      case Opcode::permute_bytes: run_permute_bytes(warp, op); break;
      case Opcode::prefetch: break;
      case Opcode::await_launches:
        if (!op.attributes.has("no_wait")) awaiting_launches_[warp.index] = false;
        break;
      case Opcode::set_registers: return warpgroups_.set_registers(warp, op);
      case Opcode::barrier_init: barriers_.init(warp, op); break;
      case Opcode::barrier_arrive:
        op.attributes.has("after_copies") ? async_copies_.attach(warp, op, barriers_) : barriers_.arrive(warp, op);
        break;
      case Opcode::barrier_wait: return barriers_.wait(warp, op);
      case Opcode::fence_proxy: warp.block->ordering.fence_proxy(warp.index, warp.active()); break;
      case Opcode::shared_address: run_shared_address(warp, op); break;
      case Opcode::tensor_map: tensor_copies_.encode_map(warp, op); break;
      case Opcode::tensor_load: tensor_copies_.load(warp, op, barriers_); break;
      case Opcode::tensor_store: tensor_copies_.store(warp, op); break;
      case Opcode::tensor_store_commit: tensor_copies_.commit(warp); break;
      case Opcode::tensor_store_wait: tensor_copies_.wait(warp, op); break;
      case Opcode::copy_async: async_copies_.copy(warp, op); break;
      case Opcode::copy_commit: async_copies_.commit(warp); break;
      case Opcode::copy_wait: async_copies_.wait(warp, op); break;
      case Opcode::load_matrix: run_load_matrix(warp, op); break;
      case Opcode::store_matrix: run_store_matrix(warp, op); break;
      case Opcode::mma: run_mma(warp, op); break;
      case Opcode::wgmma_fence:
      case Opcode::wgmma:
      case Opcode::wgmma_commit:
      case Opcode::wgmma_wait:
        warpgroups_.keep_in_step(warp, op);
        wgmmas_[warp.index].run(warp, op);
        break;
      default: fail<InternalError>("NVIDIA's GPUs have no op `{}`", ir::info(op.code).name);
    }
    return Step::done;
  }

  void observe(Warp& warp, const ir::Op& op) override {
    if (awaiting_launches_[warp.index] && touches_global_memory(*warp.launch().kernel, op)) {
      violate(warp.active().lowest(), "missing wait: the kernel before this one may still be running");
    }
    wgmmas_[warp.index].observe(warp, op);
  }

  void renamed(Warp& warp, ir::Value from, ir::Value to) override { wgmmas_[warp.index].renamed(from, to); }

  void finish(Warp& warp, bool last) override {
    wgmmas_[warp.index].finish();
    tensor_copies_.finish(warp);
    async_copies_.finish(warp);
    if (!last) return;
    barriers_.finish();
    warpgroups_.finish();
  }

 private:
  Warpgroups warpgroups_;
  Mbarriers barriers_;
  TensorCopies tensor_copies_;
  AsyncCopies async_copies_;
  std::vector<Wgmmas> wgmmas_;  ///< By warp, like the next.
  std::vector<bool> awaiting_launches_;
};

}  // namespace

Architecture architecture() {
  return {.lanes = warp_lanes,
          .most_shared_bytes = 227 * 1024,
          .banks = 32,
          .shuffles_order_lanes = true,
          .barriers_order_global = true,
          .make_instructions = [](const Launch& launch) { return std::make_unique<Instructions>(launch); }};
}

}  // namespace warpkiln::sim::nvidia
