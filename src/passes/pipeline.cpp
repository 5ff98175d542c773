#include "passes/pipeline.h"

#include <algorithm>
#include <chrono>

#include "ir/verify.h"
#include "passes/passes.h"
#include "support/error.h"

namespace warpkiln::passes {
namespace {

constexpr ir::Level tile = ir::Level::tile, async = ir::Level::async, lane = ir::Level::lane;

std::vector<Pass> after_tile_passes(std::initializer_list<Pass> rest) {
  std::vector<Pass> passes{
      {"lower_scaled_dots", tile, tile, lower_scaled_dots},
      {"widen_fp8_operands", tile, tile, widen_fp8_operands},
      {"widen_dots", tile, tile, widen_dots},
      {"widen_arithmetic", tile, tile, widen_arithmetic},
      {"remove_round_trips", tile, tile, remove_round_trips},  // Those two leave a narrowing after each op.
      {"expand_tanh", tile, tile, expand_tanh},
      {"simplify", tile, tile, simplify},
  };
  passes.insert(passes.end(), rest);
  return passes;
}

std::vector<Pass> cpu_passes() {
  return after_tile_passes({
      {"orient_tiles", tile, tile, orient_tiles},
      {"vectorise_tiles", tile, lane, vectorise_tiles},
      {"simplify", lane, lane, simplify},
      {"place_buffers", lane, lane, place_buffers},
  });
}

std::vector<Pass> gpu_passes() {
  return after_tile_passes({
      {"assign_layouts", tile, async, assign_layouts},
      {"stage_operands", async, async, stage_operands},
      {"order_contractions", async, async, order_contractions},
      {"settle_votes", async, async, settle_votes},  // Once it is known which ops go through shared memory.
      {"simplify", async, async, simplify},
      {"await_dots", async, async, await_dots},
      {"release_slots", async, async, release_slots},  // A slot's last reader ends at its await.
      {"share_slots", async, async, share_slots},
      {"take_turns", async, async, take_turns},
      {"split_loads", async, async, split_loads},  // The passes above see a load as one op.
      {"split_roles", async, async, split_roles},
      {"prefetch_loads", async, async, prefetch_loads},
      {"await_copies", async, async, await_copies},
      {"preread_operands", async, async, preread_operands},  // Once the receives have their places.
      {"lower_to_lanes", async, lane, lower_to_lanes},
      {"simplify", lane, lane, simplify},
  });
}

std::vector<Pass> vulkan_passes() {
  return after_tile_passes({
      {"settle_votes", tile, tile, settle_votes},
      {"scale_after_votes", tile, tile, scale_after_votes},
      {"lower_to_subgroups", tile, lane, lower_to_subgroups},
      {"simplify", lane, lane, simplify},
      {"drop_meetings", lane, lane, drop_meetings},
      {"fetch_ahead", lane, lane, fetch_ahead},
  });
}

bool run(const Pass& pass, ir::Kernel& kernel, const target::Target& target, const RunOptions& options) {
  const auto began = std::chrono::steady_clock::now();
  const bool changed = pass.run(kernel, target);
  kernel.level = pass.leaves;
  if (const auto fault = ir::verify(kernel)) fail<InternalError>("after the pass {}: {}", pass.name, *fault);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
  if (options.observe) options.observe(pass, kernel, changed, taken.count());
  return changed;
}

void require_known(std::string_view name, const target::Target& target) {
  std::string names;
  for (const Pass& pass : pipeline(target)) {
    if (pass.name == name) return;
    const std::string entry = fmt::format(" {}", pass.name);
    if (names.find(entry) == std::string::npos) names += entry;
  }
  fail<ArgumentError>("{} has no pass \"{}\"; its passes are{}", target.name, name, names);
}

}  // namespace

std::span<const Pass> pipeline(const target::Target& target) {
  static const std::vector<Pass> cpu = cpu_passes();
  static const std::vector<Pass> gpu = gpu_passes();
  static const std::vector<Pass> vulkan = vulkan_passes();
  if (target.vulkan != nullptr) return vulkan;
  return target.is_gpu() ? gpu : cpu;
}

void lower(ir::Kernel& kernel, const target::Target& target, ir::Level level, const RunOptions& options) {
  for (const std::string& name : options.skip) require_known(name, target);
  const ir::Level given = kernel.level;
  for (const Pass& pass : pipeline(target)) {
    if (pass.takes != kernel.level || pass.leaves > level || (given != tile && pass.leaves == given)) continue;
    if (std::find(options.skip.begin(), options.skip.end(), pass.name) == options.skip.end()) {
      run(pass, kernel, target, options);
    } else {
      require(pass.takes == pass.leaves, "the pass {} leads to the next level of the IR, and cannot be skipped",
              pass.name);
    }
  }
}

bool run_pass(std::string_view name, ir::Kernel& kernel, const target::Target& target, const RunOptions& options) {
  require_known(name, target);
  for (const Pass& pass : pipeline(target)) {
    if (pass.name == name && pass.takes == kernel.level) return run(pass, kernel, target, options);
  }
  fail<ArgumentError>("the pass {} does not take IR of this level", name);
}

}  // namespace warpkiln::passes
