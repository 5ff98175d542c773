#include "runtime/gpu_counters.h"

#include <atomic>
#include <utility>

namespace warpkiln::runtime::gpu {
namespace {

constexpr std::size_t set_bytes = counter_count * sizeof(std::int32_t);
constexpr std::size_t chunk_bytes = std::size_t{1} << 20U;

bool is_per_thread(Stream stream) { return reinterpret_cast<std::uintptr_t>(stream) == per_thread_stream; }

std::uint64_t thread_number() {
  static std::atomic<std::uint64_t> threads{0};
  thread_local const std::uint64_t thread = threads++;
  return thread;
}

}  // namespace

Key stream_key(const Driver& driver, Stream stream) {
  if (is_per_thread(stream)) return Key("thread", thread_number());
  std::uint64_t id = 0;
  driver.check(driver.identify(stream, &id), "identify the stream");
  return Key("stream", id);
}

Key capture_key(const Driver& driver, Stream stream) {
  unsigned status = 0;
  std::uint64_t id = 0;
  driver.check(driver.capture_info(stream, &status, &id), "identify the capture");
  return Key("capture", id, reinterpret_cast<std::uintptr_t>(stream), is_per_thread(stream) ? thread_number() : 0);
}

CounterPool::CounterPool(const Gpu& gpu) : gpu_(gpu) { refill(); }

void* CounterPool::for_launch_on(Stream stream) {
  const Driver& driver = *gpu_.driver;
  const ContextScope scope(gpu_);
  if (driver.is_capturing(stream)) return take();
  return by_stream_.get(stream_key(driver, stream), [&] { return std::make_unique<void*>(take()); });
}

void* CounterPool::take() {
  const std::lock_guard lock(mutex_);
  if (next_ == end_) refill();
  return std::exchange(next_, next_ + set_bytes);
}

// The zeros are written on a stream of the pool's own, so no caller's stream is waited for, and no graph records it.
void CounterPool::refill() {
  const Driver& driver = *gpu_.driver;
  const ContextScope scope(gpu_);
  const OutsideCapture outside(driver);
  if (own_stream_ == nullptr) driver.check(driver.create_stream(&own_stream_, non_blocking_stream), "create a stream");
  void* chunk = nullptr;
  driver.check(driver.allocate(&chunk, chunk_bytes), "allocate counters");
  driver.check(driver.fill_words(chunk, 0, chunk_bytes / sizeof(std::int32_t), own_stream_), "clear counters");
  driver.check(driver.synchronize_stream(own_stream_), "clear counters");
  next_ = static_cast<std::byte*>(chunk);
  end_ = next_ + chunk_bytes;
}

}  // namespace warpkiln::runtime::gpu
