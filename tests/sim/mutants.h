// Small wrong changes to a GPU's Lane IR.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/ir.h"
#include "numeric/dtype.h"
#include "support/integers.h"

namespace warpkiln::sim {

/// An op, and what stands around it.
struct Site {
  ir::Kernel* kernel;
  ir::Block* block;
  int index;
  std::shared_ptr<const Site> owner;  ///< Of the block; null in the kernel's body.

  [[nodiscard]] ir::Op& op() const { return block->ops[index]; }
};

/// In the order written.
inline void collect_sites(ir::Kernel& kernel, ir::Block& block, const std::shared_ptr<const Site>& owner,
                          std::vector<Site>& sites) {
  for (int index = 0; index < length(block.ops); ++index) {
    const auto site = std::make_shared<const Site>(Site{&kernel, &block, index, owner});
    sites.push_back(*site);
    for (ir::Block& region : block.ops[index].regions) collect_sites(kernel, region, site, sites);
  }
}

inline std::vector<Site> sites_of(ir::Kernel& kernel) {
  std::vector<Site> sites;
  collect_sites(kernel, kernel.body, nullptr, sites);
  return sites;
}

/// The op's first operands take the place of its results.
inline void remove_op(const Site& site) {
  const ir::Op removed = std::move(site.block->ops[site.index]);
  site.block->ops.erase(site.block->ops.begin() + site.index);
  ir::walk_and_edit(*site.block, [&](ir::Op& user) {
    for (int at = 0; at < length(removed.results); ++at) {
      std::replace(user.operands.begin(), user.operands.end(), removed.results[at], removed.operands[at]);
    }
  });
}

/// Puts an op of NVIDIA's before it, at which an AMD chip faults.
inline void set_trap(const Site& site) {
  site.block->ops.insert(site.block->ops.begin() + site.index, {ir::Opcode::copy_commit});
}

/// Elements 0 and 2 of the operand trade places. In a fragment they are in rows 8 apart, or 8 apart along K.
inline void swap_elements(const Site& site, int operand) {
  const ir::Value fragment = site.op().operands[operand];
  ir::Integers indices(site.kernel->type(fragment).count());
  std::iota(indices.begin(), indices.end(), 0);
  std::swap(indices.at(0), indices.at(2));
  const ir::Value swapped = site.kernel->make_value(site.kernel->type(fragment));
  site.op().operands[operand] = swapped;
  site.block->ops.insert(site.block->ops.begin() + site.index,
                         {ir::Opcode::pick, {fragment}, {swapped}, {{"indices", indices}}});
}

/// Flips the lowest of the bits that a swizzle changes in the op's index into shared memory.
inline void take_neighbouring_chunk(const Site& site) {
  const ir::Value index = site.op().operands[1];
  const ir::Value bit = site.kernel->make_value(site.kernel->type(index));
  const ir::Value flipped = site.kernel->make_value(site.kernel->type(index));
  const int chunk = 16 / numeric::bytes(site.kernel->type(site.op().operands[0]).element);
  site.op().operands[1] = flipped;
  site.block->ops.insert(site.block->ops.begin() + site.index,
                         {ir::Op{ir::Opcode::constant, {}, {bit}, {{"value", chunk}}},
                          ir::Op{ir::Opcode::bit_xor, {index, bit}, {flipped}}});
}

struct Mutation {
  std::string_view name;
  /// If so, only a fault catches it: the simulator's data may well come out right. Else a wrong result does too.
  bool breaks_order;
  std::function<bool(const Site&)> fits;
  std::function<void(const Site&)> apply;
};

inline std::vector<Mutation> mutations() {
  using enum ir::Opcode;
  const auto any_of = [](const std::vector<ir::Opcode>& codes) {
    return [codes](const Site& site) { return std::count(codes.begin(), codes.end(), site.op().code) > 0; };
  };
  const auto has = [](const char* name) { return [name](const Site& site) { return site.op().attributes.has(name); }; };
  const auto change = [](const char* name, std::int64_t (*changed)(std::int64_t)) {
    return [=](const Site& site) { site.op().attributes.set(name, changed(site.op().attributes.integer(name))); };
  };
  const auto is_swizzled_map = [](const Site& site) { return site.op().attributes.count_or("swizzle_bytes", 0) != 0; };
  const auto has_fragment = [](const Site& site) {
    return site.op().code == mma || site.op().code == wave_mma ||
           (site.op().code == wgmma && site.kernel->type(site.op().operands[0]).is_vector());
  };
  return {
      {"delete", true,
       any_of({sync_warp, sync_threads, arrive_threads, barrier_init, barrier_arrive, barrier_wait, fence_proxy,
               tensor_store_commit, tensor_store_wait, copy_commit, copy_wait, wgmma_fence, wgmma_commit, wgmma_wait,
               mover_wait}),
       remove_op},
      {"wait for less", true, has("in_flight"), change("in_flight", [](std::int64_t groups) { return groups + 1; })},
      {"announce fewer bytes", true, has("bytes"), change("bytes", [](std::int64_t bytes) { return bytes / 2; })},
      {"expect fewer arrivals", true,
       [](const Site& site) { return site.op().code == barrier_init && site.op().attributes.count("count") > 1; },
       change("count", [](std::int64_t count) { return count - 1; })},
      {"copy without the swizzle", false, is_swizzled_map,
       change("swizzle_bytes", [](std::int64_t) { return std::int64_t{0}; })},
      {"describe another swizzle", false, has("b_high"),
       change("b_high", [](std::int64_t high) { return high ^ std::int64_t{1} << 30; })},
      {"describe a stride of 0", false, has("b_high"),
       change("b_high", [](std::int64_t high) { return high >> 14 << 14; })},
      {"describe a stride of 0 for a", false, has("a_high"),
       change("a_high", [](std::int64_t high) { return high >> 14 << 14; })},
      {"take the neighbouring chunk", false, any_of({copy_async, load_matrix, store_matrix, load_transposed}),
       take_neighbouring_chunk},
      {"swap a stored fragment's elements", false, any_of({store_matrix}),
       [](const Site& site) { swap_elements(site, 2); }},
      {"transpose a matrix load", false, any_of({load_matrix}),
       change("transposed", [](std::int64_t transposed) { return 1 - transposed; })},
      {"move without the padding", false,
       [](const Site& site) { return site.op().attributes.count_or("pad_bytes", 0) != 0; },
       change("pad_bytes", [](std::int64_t) { return std::int64_t{0}; })},
      {"pad half as often", false, [](const Site& site) { return site.op().attributes.count_or("pad_bytes", 0) != 0; },
       change("pad_every_bytes", [](std::int64_t bytes) { return bytes < 1024 ? 2 * bytes : bytes / 2; })},
      {"read without the transpose", false, any_of({load_transposed}), [](const Site& site) { site.op().code = read; }},
      {"swap a fragment's elements", false, has_fragment, [](const Site& site) { swap_elements(site, 0); }},
  };
}

}  // namespace warpkiln::sim
