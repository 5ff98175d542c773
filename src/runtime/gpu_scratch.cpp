#include "runtime/gpu_scratch.h"

#include <algorithm>
#include <bit>

#include "runtime/gpu_counters.h"

namespace warpkiln::runtime::gpu {

void ScratchPool::lend(std::size_t bytes, Stream stream, const std::function<void(void*)>& work) {
  constexpr std::size_t least_bytes = std::size_t{1} << 16U;
  const Driver& driver = *gpu_.driver;
  const ContextScope scope(gpu_);
  const Key key = driver.is_capturing(stream) ? capture_key(driver, stream) : stream_key(driver, stream);
  Piece& piece = by_stream_.get(key, [] { return std::make_unique<Piece>(); });
  const std::lock_guard lock(piece.mutex);
  if (piece.bytes < bytes) {
    // A graph may hold the old piece, and freeing it would wait for the whole GPU. Sizes double, so all the old ones
    // take less than the new.
    const std::size_t grown = std::bit_ceil(std::max(bytes, least_bytes));
    piece.address = allocate(grown);
    piece.bytes = grown;
  }
  work(piece.address);
}

void* ScratchPool::allocate(std::size_t bytes) const {
  const OutsideCapture outside(*gpu_.driver);
  void* address = nullptr;
  gpu_.driver->check(gpu_.driver->allocate(&address, bytes), "allocate scratch memory");
  return address;
}

}  // namespace warpkiln::runtime::gpu
