// Each role starts as a copy of the whole program. It loses the other roles' effects, and with them, as dead code, all
// that only they needed.
#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "ir/builder.h"
#include "passes/gpu/relay.h"
#include "passes/passes.h"
#include "support/error.h"
#include "target/fragments.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

bool only_produces(const Op& op) {
  return op.code == Opcode::fill || op.code == Opcode::post || op.code == Opcode::once;
}

/// To produce is both to fill and to post.
enum class Job : std::uint8_t { produce, fill, post, relay, consume };

bool is_for_others(const Op& op, Job job) {
  if (is_relay(op)) return job != Job::relay;
  if (only_produces(op)) return job != Job::produce && job != (op.code == Opcode::fill ? Job::fill : Job::post);
  const bool for_all = op.code == Opcode::yield || op.code == Opcode::collect || op.code == Opcode::sync;
  return info(op.code).effect == Effect::writes && !for_all && job != Job::consume;
}

/// The results of an op that is taken out become constants, which hold its place until its users are removed too.
void take_out(Kernel& kernel, Block& block, Job job) {
  for (Op& op : std::exchange(block.ops, {})) {
    if (is_for_others(op, job)) {
      for (const Value result : op.results) block.ops.push_back({Opcode::constant, {}, {result}});
      continue;
    }
    if (!only_produces(op)) {
      for (Block& region : op.regions) take_out(kernel, region, job);
    }
    block.ops.push_back(std::move(op));
  }
}

Op role(Kernel& kernel, Block program, Job job, Attributes attributes) {
  std::map<Value, Value> renamed;
  take_out(kernel, program, job);
  program = clone(kernel, program, renamed);
  program.ops.push_back({Opcode::yield});
  return {Opcode::role, {}, {}, std::move(attributes), {std::move(program)}};
}

/// Producers hand the registers that they do not need to the consumers.
void share_out_registers(const Kernel& kernel, const target::Target& target, Op& producer, Op& consumer) {
  const int warps = kernel.attributes.count("warps");
  const int producers = kernel.attributes.count("producer_warps");
  if (producers % target::warps_in_group != 0 || warps % target::warps_in_group != 0) return;
  const auto in_eights = [](int registers) { return registers / 8 * 8; };
  const int threads = (warps + producers) * target.lanes * kernel.attributes.count_or("resident_blocks", 1);
  const int at_entry = in_eights(target.registers / threads);
  const int pool = at_entry * (warps + producers);
  // With fewer their address arithmetic spills. Several warps mean that they load element by element.
  const int for_loading_threads = warps == producers ? 80 : 72;  // One warpgroup of consumers has some to spare.
  const int least_for_producers = producer.attributes.count("warps") > 1
                                      ? for_loading_threads
                                      : kernel.attributes.count_or("producer_registers", 32);
  const int for_consumers = std::min(in_eights((pool - producers * least_for_producers) / warps), 240);
  if (for_consumers <= at_entry) return;
  consumer.attributes.set("registers", for_consumers);
  producer.attributes.set("registers", in_eights((pool - for_consumers * warps) / producers));
}

/// With a second slot, a warp that only posts would claim work long before its block could start it.
void shorten_mailboxes(Block& declarations, const Block& program) {
  for (Op& ring : declarations.ops) {
    walk(program, [&](const Op& op) {
      if (op.code == Opcode::post && op.operands[0] == ring.result()) ring.attributes.set("depth", 1);
    });
  }
}

}  // namespace

bool split_roles(Kernel& kernel, const target::Target& target) {
  const int producers = kernel.attributes.count_or("producer_warps", 0);
  if (producers == 0 || target.copy_engine != target::CopyEngine::tensor) return false;
  require(producers % target::warps_in_group == 0, "producer_warps must be whole warpgroups of 4, but is {}",
          producers);

  bool computes = false;
  bool relays = false;
  walk(kernel.body, [&](const Op& op) {
    computes |= op.code == Opcode::fill && op.attributes.count("by_engine") == 0;
    relays |= is_relay(op);
  });

  Block program;
  for (Op& op : std::exchange(kernel.body.ops, {})) {
    const bool shared_by_roles = op.code == Opcode::ring || op.code == Opcode::local;
    (shared_by_roles ? kernel.body : program).ops.push_back(std::move(op));
  }
  // One warp is enough to drive the copy engine. Others relay, so that it never waits for a load to arrive.
  const int fillers = computes ? producers / (relays ? 2 : 1) : 1;
  const bool posts_ahead = kernel.attributes.count_or("post_ahead", 0) != 0 && !computes && !relays;
  if (posts_ahead) shorten_mailboxes(kernel.body, program);
  Op producer = role(kernel, program, posts_ahead ? Job::fill : Job::produce, {{"first_warp", 0}, {"warps", fillers}});
  Op consumer =
      role(kernel, program, Job::consume, {{"first_warp", producers}, {"warps", kernel.attributes.count("warps")}});
  share_out_registers(kernel, target, producer, consumer);
  kernel.body.ops.push_back(std::move(producer));
  if (posts_ahead) kernel.body.ops.push_back(role(kernel, program, Job::post, {{"first_warp", 1}, {"warps", 1}}));
  if (relays) {
    kernel.body.ops.push_back(
        role(kernel, program, Job::relay, {{"first_warp", fillers}, {"warps", producers - fillers}}));
  }
  kernel.body.ops.push_back(std::move(consumer));
  remove_dead_code(kernel, target);
  return true;
}

}  // namespace warpkiln::passes
