#include "runtime/per_process.h"

#include <pthread.h>

namespace warpkiln::runtime {

int fork_generation() {
  static std::atomic<int> generation{0};
  // Not a guarded static: a fork during its initialisation would leave the child waiting for ever. Two threads may both
  // register, which only makes the number grow faster.
  static std::atomic<bool> watching{false};
  if (!watching.load(std::memory_order_acquire)) {
    pthread_atfork(nullptr, nullptr, [] { ++generation; });
    watching.store(true, std::memory_order_release);
  }
  return generation.load(std::memory_order_relaxed);
}

}  // namespace warpkiln::runtime
