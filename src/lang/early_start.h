// Overlapping the start of a kernel with the end of the one before it on the stream. Only sm_90a does.
#pragma once

#include <cstdint>

#include "lang/value.h"

namespace warpkiln::lang {

/// When the next kernel may start in its turn.
enum class Next : std::uint8_t {
  after_the_wait,  ///< It then knows that all kernels but this one have ended.
  at_once,         ///< For a kernel so short that the next would have no time to set itself up.
  /// At the last `once` outside every loop and branch, when the loads before it are under way. The next kernel's
  /// prefetches then fill the pause between the two, where sooner they would compete with those loads.
  at_the_last_once,
};

/// Lets the kernel start early. It sets itself up and runs its prefetches, and then waits for the one before.
void start_early(Next next = Next::after_the_wait);

/// Runs the body without that wait. Its `read`s may so miss what the kernel before writes: they suit a guess at what to
/// prefetch, or a tensor that is known to be older. The body uses global memory in no other way but to prefetch.
void before_the_wait(const Body& body);

/// A hint that this tile will soon be loaded. It only fills a cache that sees every write, so it is safe while another
/// kernel still writes the tensor. Outside every loop and branch, and before the kernel first uses global memory.
/// A finder does not wait either.
void prefetch(const GlobalTensor& tensor, const Place& at, int rows, int columns);

}  // namespace warpkiln::lang
