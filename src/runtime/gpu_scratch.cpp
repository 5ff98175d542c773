#include "runtime/gpu_scratch.h"

#include <algorithm>
#include <bit>

#include "runtime/gpu_counters.h"

namespace warpkiln::runtime::gpu {

void ScratchPool::lend(std::size_t bytes, Stream stream, const std::function<void(void*)>& work) {
  constexpr std::size_t least_bytes = std::size_t{1} << 16U;
  const Driver& driver = *gpu_.driver;
  const ContextScope scope(gpu_);
  unsigned capturing = 0;
  driver.check(driver.capture_status(stream, &capturing), "query the stream");
  if (capturing != 0) return work(allocate(bytes));

  Piece& piece = by_stream_.get(stream_key(driver, stream), [] { return std::make_unique<Piece>(); });
  const std::lock_guard lock(piece.mutex);
  if (piece.bytes < bytes) {
    // Freeing the old piece would wait for the whole GPU. Sizes double, so all the old ones take less than the new.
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
