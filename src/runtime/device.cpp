#include "runtime/device.h"

#include <array>
#include <chrono>
#include <cstring>
#include <new>

#include "support/error.h"

namespace warpkiln::runtime {

void* Device::counters(Stream /*stream*/) {
  // A launch here has ended before its thread can make another. It may have ended early, in a simulated fault.
  alignas(64) thread_local std::array<std::int32_t, counter_count> own;
  own.fill(0);
  return own.data();
}

void Device::with_scratch(std::size_t bytes, Stream /*stream*/, const std::function<void(void*)>& work) {
  // Each thread keeps the most that it has needed.
  thread_local Memory own;
  thread_local std::size_t own_bytes = 0;
  if (own_bytes < bytes) {
    own = allocate(bytes);
    own_bytes = bytes;
  }
  work(own.get());
}

bool Device::is_capturing(Stream /*stream*/) { return false; }

Memory Device::allocate(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  static constexpr std::align_val_t alignment{256};
  void* address = operator new(bytes, alignment, std::nothrow);
  if (address == nullptr) fail<DeviceError>("could not allocate {} bytes on {}", bytes, name());
  return {address, [](void* owned) { operator delete(owned, alignment); }};
}

void Device::copy_to_device(void* destination, const void* source, std::size_t bytes, Stream /*stream*/) {
  if (bytes > 0) std::memcpy(destination, source, bytes);
}

void Device::copy_to_host(void* destination, const void* source, std::size_t bytes, Stream /*stream*/) {
  if (bytes > 0) std::memcpy(destination, source, bytes);
}

void Device::synchronize(Stream /*stream*/) {}

double Device::time(const std::function<void()>& work, Stream /*stream*/) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace warpkiln::runtime
