// Compiling ahead:
//
//     warm_up([&] {
//       for (const int queries : {1, 2048}) attention(first_rows(q, queries), k, v, first_rows(out, queries));
//     });
#pragma once

#include <functional>
#include <string>

namespace warpkiln {

struct WarmUpOptions {
  /// The architecture of a GPU that this machine need not have, as "sm_90a", "sm_89" or "gfx942". Every call is then
  /// taken to be on that GPU, wherever its tensors are, and its kernels go only to the disk cache.
  std::string gpu{};
  /// That GPU's, as `warpkiln devices` prints them there. They help to choose the kernels.
  int multiprocessors = 0;
  /// The most kernels to compile at once. By default, one for each processor.
  int threads = 0;
};

/// Runs `calls` once. The calls that it makes to warpkiln on this thread check their arguments but launch nothing, and
/// leave their outputs undefined. Then the kernels that they need are compiled in parallel, loaded and kept in the disk
/// cache. Returns how many they need.
int warm_up(const std::function<void()>& calls, const WarmUpOptions& options = {});

}  // namespace warpkiln
