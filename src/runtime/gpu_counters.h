#pragma once

#include <cstddef>
#include <mutex>

#include "runtime/gpu_driver.h"
#include "runtime/once_table.h"

namespace warpkiln::runtime::gpu {

/// A handle will not do: a new stream may get the handle of one whose work is still running, and one handle stands for
/// every thread's own default stream.
Key stream_key(const Driver& driver, Stream stream);
/// Of a stream that is being captured: it names the launches that the graph will run in turn.
Key capture_key(const Driver& driver, Stream stream);

/// Sets of zeroed counters on one GPU. Launches on a stream run in turn, so they share a set. A captured launch may be
/// replayed on any stream at any time, so it keeps a set for good.
class CounterPool {
 public:
  explicit CounterPool(const Gpu& gpu);

  void* for_launch_on(Stream stream);

 private:
  void* take();
  void refill();

  Gpu gpu_;
  OnceTable<void*> by_stream_;
  std::mutex mutex_;  ///< Guards the rest.
  Stream own_stream_ = nullptr;
  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
};

}  // namespace warpkiln::runtime::gpu
