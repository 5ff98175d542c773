#pragma once

#include <cstddef>
#include <functional>
#include <mutex>

#include "runtime/gpu_driver.h"
#include "runtime/once_table.h"

namespace warpkiln::runtime::gpu {

/// Scratch memory on one GPU. Launches on a stream run in turn, so they share a piece. A graph may be replayed on any
/// stream at any time, so each stream that goes into one has another piece, for good.
class ScratchPool {
 public:
  explicit ScratchPool(const Gpu& gpu) : gpu_(gpu) {}

  void lend(std::size_t bytes, Stream stream, const std::function<void(void*)>& work);

 private:
  struct Piece {
    std::mutex mutex;  ///< Keeps one call's launches together, where threads share a stream.
    void* address = nullptr;
    std::size_t bytes = 0;
  };

  [[nodiscard]] void* allocate(std::size_t bytes) const;

  Gpu gpu_;
  OnceTable<Piece> by_stream_;
};

}  // namespace warpkiln::runtime::gpu
