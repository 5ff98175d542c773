#include "sim/nvidia/warpgroups.h"

#include <algorithm>
#include <utility>

#include "sim/nvidia/hardware.h"
#include "sim/violation.h"
#include "support/integers.h"

namespace warpkiln::sim::nvidia {
namespace {

constexpr int multiprocessor_registers = 65536;
constexpr int fewest_registers = 24;
constexpr int most_registers = 256;
constexpr int register_step = 8;

/// A kernel that moves registers starts with the most that its launch bounds allow.
int registers_at_entry(const Launch& launch) {
  const int threads = launch.warps * warp_lanes * std::max(launch.kernel->attributes.count_or("resident_blocks", 1), 1);
  return std::min(most_registers, multiprocessor_registers / threads / register_step * register_step);
}

}  // namespace

Warpgroups::Warpgroups(const Launch& launch)
    : issues_(launch.warps / warpgroup_warps), members_(launch.warps, {.registers = registers_at_entry(launch)}) {}

void Warpgroups::keep_in_step(Warp& warp, const ir::Op& op) {
  warp.converge();
  if (warp.index / warpgroup_warps >= length(issues_)) violate(0, "divergence: this warp is in no whole warpgroup");
  Issue issue{&op};
  if (op.code == ir::Opcode::wgmma) {
    for (const ir::Value operand : op.operands) {
      if (warp.registers.count(operand) == 1) issue.descriptors.push_back(warp.uniform(operand, "a descriptor"));
    }
  }
  std::vector<Issue>& issues = issues_[warp.index / warpgroup_warps];
  const std::size_t at = members_[warp.index].issued++;
  if (at == issues.size()) {
    issues.push_back(std::move(issue));
  } else if (issues[at].op != &op) {
    violate_with(issues[at].op, 0, "divergence: another warp of this warpgroup runs another op at this point");
  } else if (issues[at].descriptors != issue.descriptors) {
    violate(0, "divergence: a descriptor differs between the warps of a warpgroup");
  }
}

Step Warpgroups::set_registers(Warp& warp, const ir::Op& op) {
  Member& member = members_[warp.index];
  const int count = op.attributes.count("count");
  const bool grow = op.attributes.count("grow") != 0;
  if (count < fewest_registers || count > most_registers || count % register_step != 0) {
    violate(0, "bad register count: {} is no multiple of 8 from 24 to 256", count);
  }
  if (grow ? count < member.registers : count > member.registers) {
    violate(0, "bad register count: the warp cannot {} from {} to {}", grow ? "grow" : "shrink", member.registers,
            count);
  }
  if (member.barriers_at_last_change == warp.barriers_passed) {
    violate(0, "bad register count: the warpgroup has not met at a barrier since it last set one");
  }
  if (count - member.registers > free_registers_) {
    return warp.wait_for(fmt::format("{} more registers in the block's pool", count - member.registers));
  }
  keep_in_step(warp, op);
  free_registers_ -= count - member.registers;
  member.registers = count;
  member.barriers_at_last_change = warp.barriers_passed;
  ++warp.block->progress;
  return Step::done;
}

void Warpgroups::finish() const {
  for (int warp = 0; warp < length(issues_) * warpgroup_warps; ++warp) {
    const std::vector<Issue>& issues = issues_[warp / warpgroup_warps];
    if (members_[warp].issued < issues.size()) {
      violate_with(issues[members_[warp].issued].op, 0, "divergence: warp {} has left out an op of its warpgroup",
                   warp);
    }
  }
}

}  // namespace warpkiln::sim::nvidia
