#include "sim/operations.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "numeric/dtype.h"
#include "sim/elementwise.h"
#include "sim/memory.h"
#include "support/integers.h"

namespace warpkiln::sim {
namespace {

using ir::Opcode;

void give(Warp& warp, const ir::Op& op, std::int64_t number) {
  warp.registers.fill(op.result(), from_integer(number, warp.registers.element_type(op.result())));
}

void run_constant(Warp& warp, const ir::Op& op) {
  Registers& registers = warp.registers;
  std::vector<Element> elements(registers.count(op.result()));
  evaluate_constant(op, registers.element_type(op.result()), elements);
  for (int at = 0; at < length(elements); ++at) {
    std::fill_n(&registers.at(op.result(), 0, at), warp.launch().lanes, elements[at]);
  }
}

void run_elementwise(Warp& warp, const ir::Op& op) {
  Registers& registers = warp.registers;
  std::array<const Element*, 3> operands{};
  for (int at = 0; at < length(op.operands); ++at) operands.at(at) = registers.all(op.operands[at]).data();
  evaluate_elementwise(op.code, registers.element_type(op.operands.back()), registers.element_type(op.result()),
                       std::span(operands).first(op.operands.size()), registers.all(op.result()));
}

void run_broadcast(Warp& warp, const ir::Op& op) {
  Registers& registers = warp.registers;
  for (int at = 0; at < registers.count(op.result()); ++at) {
    std::copy_n(&registers.at(op.operands[0], 0), warp.launch().lanes, &registers.at(op.result(), 0, at));
  }
}

void run_pick(Warp& warp, const ir::Op& op) {
  Registers& registers = warp.registers;
  std::vector<const Element*> sources;
  for (const ir::Value operand : op.operands) {
    for (int at = 0; at < registers.count(operand); ++at) sources.push_back(&registers.at(operand, 0, at));
  }
  int at = 0;
  for (const std::int64_t index : op.attributes.integers("indices")) {
    std::copy_n(sources.at(index), warp.launch().lanes, &registers.at(op.result(), 0, at++));
  }
}

void run_bitcast(Warp& warp, const ir::Op& op) {
  Registers& registers = warp.registers;
  const int from_bits = numeric::bits(registers.element_type(op.operands[0]));
  const int to_bits = numeric::bits(registers.element_type(op.result()));
  const int piece_bits = std::min(from_bits, to_bits);
  const Element piece_mask = ~Element{0} >> (64 - piece_bits);
  registers.fill(op.result(), 0);
  for (int bit = 0; bit < registers.count(op.result()) * to_bits; bit += piece_bits) {
    const Element* from = &registers.at(op.operands[0], 0, bit / from_bits);
    Element* to = &registers.at(op.result(), 0, bit / to_bits);
    for (const int lane : warp.active()) to[lane] |= (from[lane] >> bit % from_bits & piece_mask) << bit % to_bits;
  }
}

void meet_to_exchange(const Warp& warp) {
  if (warp.launch().architecture.shuffles_order_lanes) return warp.converge();
  warp.require_all_lanes();
}

void run_shuffle(Warp& warp, const ir::Op& op) {
  meet_to_exchange(warp);
  Registers& registers = warp.registers;
  for (const int lane : warp.all()) {
    // The hardware looks only at the low bits.
    const auto source = static_cast<int>(registers.at(op.operands[1], lane) % warp.launch().lanes);
    for (int at = 0; at < registers.count(op.result()); ++at) {
      registers.at(op.result(), lane, at) = registers.at(op.operands[0], source, at);
    }
  }
}

void run_vote_any(Warp& warp, const ir::Op& op) {
  meet_to_exchange(warp);
  const std::span<Element> votes = warp.registers.all(op.operands[0]);
  give(warp, op, std::count(votes.begin(), votes.end(), 1) > 0 ? 1 : 0);
}

void run_elect(Warp& warp, const ir::Op& op) {
  warp.require_all_lanes();
  give(warp, op, 0);
  warp.registers.at(op.result(), 0) = 1;
}

void run_thread_index(Warp& warp, const ir::Op& op) {
  for (const int lane : warp.all()) warp.registers.at(op.result(), lane) = warp.index * warp.launch().lanes + lane;
}

}  // namespace

Step run_operation(Warp& warp, const ir::Op& op) {
  if (ir::is_elementwise(op.code)) {
    run_elementwise(warp, op);
    return Step::done;
  }
  const auto tensor = [&] { return warp.buffer(op.operands[0]).tensor; };
  switch (op.code) {
    case Opcode::constant: run_constant(warp, op); break;
    case Opcode::broadcast: run_broadcast(warp, op); break;
    case Opcode::pick: run_pick(warp, op); break;
    case Opcode::bitcast: run_bitcast(warp, op); break;
    case Opcode::block_index: give(warp, op, warp.block->index); break;
    case Opcode::block_count: give(warp, op, warp.launch().blocks); break;
    case Opcode::thread_index: run_thread_index(warp, op); break;
    case Opcode::size: give(warp, op, tensor().sizes.at(op.attributes.count("axis"))); break;
    case Opcode::stride: give(warp, op, tensor().strides.at(op.attributes.count("axis"))); break;
    case Opcode::allocate: run_allocate(warp, op); break;
    case Opcode::read: run_read(warp, op); break;
    case Opcode::write: run_write(warp, op); break;
    case Opcode::atomic_add:
    case Opcode::atomic_maximum: run_atomic(warp, op); break;
    case Opcode::shuffle: run_shuffle(warp, op); break;
    case Opcode::vote_any: run_vote_any(warp, op); break;
    case Opcode::elect: run_elect(warp, op); break;
    case Opcode::sync_warp: warp.converge(); break;
    default: return warp.block->instructions->run(warp, op);
  }
  return Step::done;
}

}  // namespace warpkiln::sim
