#include "sim/machine.h"

#include <utility>
#include <variant>

#include "numeric/dtype.h"
#include "sim/violation.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::sim {
namespace {

constexpr int most_threads = 1024;
constexpr int named_barrier_count = 16;

void add_tensors(Launch& launch) {
  const ir::Values& names = launch.kernel->body.arguments;
  require(names.size() == launch.arguments.size(), "the kernel takes {} arguments, and got {}", names.size(),
          launch.arguments.size());
  for (int at = 0; at < length(names); ++at) {
    const ir::Type& type = launch.kernel->type(names[at]);
    const auto* tensor = std::get_if<ir::TensorArgument>(&launch.arguments[at]);
    require((tensor != nullptr) == (type.kind == ir::Kind::tensor), "argument {} of the kernel must be a {}", at,
            tensor != nullptr ? "number" : "tensor");
    if (tensor != nullptr) launch.buffers.emplace(names[at], Buffer(type, *tensor));
  }
}

void add_allocation(Launch& launch, const ir::Op& op) {
  const bool shared = op.attributes.text("space") == "shared";
  const Buffer buffer(launch.kernel->type(op.result()), shared ? Space::shared : Space::thread,
                      shared ? op.attributes.count("offset") : 0);
  if (shared && (buffer.offset < 0 || buffer.end_offset() > launch.shared_bytes)) {
    fail<Fault>("out of bounds: a buffer lies at shared offsets {} to {}, and the block has {} bytes", buffer.offset,
                buffer.end_offset(), launch.shared_bytes);
  }
  launch.buffers.emplace(op.result(), buffer);
}

/// Reads of memory that nothing writes cannot race, and are most of a kernel's reads.
void watch_written_tensors(Launch& launch) {
  ir::walk(launch.kernel->body, [&](const ir::Op& op) {
    if (op.code != ir::Opcode::write && op.code != ir::Opcode::atomic_add && op.code != ir::Opcode::atomic_maximum &&
        op.code != ir::Opcode::tensor_store) {
      return;
    }
    const Buffer& written = launch.buffers.at(op.operands[0]);
    for (auto& [name, buffer] : launch.buffers) buffer.may_change |= buffer.overlaps(written);
  });
}

}  // namespace

Launch::Launch(const ir::Kernel& kernel, int blocks, std::span<const ir::Argument> arguments, Architecture chip)
    : architecture(std::move(chip)),
      kernel(&kernel),
      arguments(arguments),
      blocks(blocks),
      lanes(architecture.lanes),
      warps(kernel.attributes.count("threads") / lanes),
      shared_bytes(kernel.attributes.count_or("shared_bytes", 0)),
      registers(kernel, lanes) {
  const int threads = kernel.attributes.count("threads");
  if (threads < lanes || threads > most_threads || threads % lanes != 0) {
    fail<Fault>("bad launch: a block is whole warps and at most {} threads, not {}", most_threads, threads);
  }
  if (shared_bytes > architecture.most_shared_bytes) {
    fail<Fault>("bad launch: a block has at most {} bytes of shared memory, not {}", architecture.most_shared_bytes,
                shared_bytes);
  }
  add_tensors(*this);
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (op.code == ir::Opcode::allocate) add_allocation(*this, op);
    if (op.code == ir::Opcode::tensor_map) buffers.emplace(op.result(), buffers.at(op.operands[0]));
  });
  watch_written_tensors(*this);
}

ThreadBlock::ThreadBlock(Launch& launch, int index)
    : launch(&launch),
      index(index),
      shared(launch.shared_bytes, std::byte{0xFF}),
      ordering(index, launch.warps, launch.lanes),
      named_barriers(named_barrier_count),
      instructions(launch.architecture.make_instructions(launch)) {
  for (NamedBarrier& barrier : named_barriers) barrier.signal = ordering.make_signal();
}

Warp::Warp(ThreadBlock& block, int index) : block(&block), index(index), registers(block.launch->registers) {
  const ir::Block& body = launch().kernel->body;
  frames.push_back({.block = &body, .active = all()});
  for (int at = 0; at < length(body.arguments); ++at) {
    const ir::Value name = body.arguments[at];
    if (const auto* integer = std::get_if<std::int64_t>(&launch().arguments[at])) {
      registers.fill(name, from_integer(*integer, registers.element_type(name)));
    } else if (const auto* real = std::get_if<double>(&launch().arguments[at])) {
      registers.fill(name, from_real(*real, registers.element_type(name)));
    }
  }
}

const ir::Op* Warp::next_op() const {
  const Frame& frame = frames.back();
  return frame.next < frame.block->ops.size() ? &frame.block->ops[frame.next] : nullptr;
}

void Warp::require_all_lanes() const {
  if (active() != all()) {
    violate((all() - active()).lowest(), "divergence: the whole warp must run this op, and this lane does not");
  }
}

void Warp::converge() const {
  require_all_lanes();
  block->ordering.converge(index);
}

std::int64_t Warp::uniform(ir::Value value, const char* what) {
  const Element first = registers.at(value, active().lowest());
  for (const int lane : active()) {
    if (registers.at(value, lane) != first) violate(lane, "divergence: {} differs between the lanes", what);
  }
  return registers.integer(value, active().lowest());
}

Event& Warp::event(const ir::Op& op) const {
  Event& event = open_event(op, Proxy::generic);
  event.finished = time();
  return event;
}

Event& Warp::open_event(const ir::Op& op, Proxy proxy) const {
  return launch().events.emplace_back(Event{&op, block->index, index, proxy});
}

Step Warp::wait_for(std::string what) {
  waiting_for = std::move(what);
  return Step::blocked;
}

}  // namespace warpkiln::sim
