#include "runtime/vulkan/heap.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <string>
#include <utility>

#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::runtime::vulkan {
namespace {

constexpr Size address_alignment = 256;
constexpr Size most_staging_bytes = 32 << 20;

/// Vulkan promises a type for the last of each side's wishes, and lists the faster types first.
Word memory_type(const MemoryProperties& memory, Word allowed, Side side) {
  constexpr Word local = 1, visible_and_coherent = 6, cached = 8;
  for (const Word wish : side == Side::host ? std::array{visible_and_coherent | cached, visible_and_coherent}
                                            : std::array{local, Word{0}}) {
    for (Word type = 0; type < memory.type_count; ++type) {
      if ((allowed >> type & 1U) != 0 && (memory.types.at(type).flags & wish) == wish) return type;
    }
  }
  fail<DeviceError>("the Vulkan device has no memory that a buffer can use");
}

}  // namespace

Buffer make_buffer(const Context& context, Size bytes, Side side) {
  const Api& api = context.api;
  const std::string action = fmt::format("allocate {} bytes on {}", bytes, context.adapter.model());
  Buffer made{.bytes = bytes};
  made.buffer = context.make(api.create_buffer, {.bytes = bytes}, api.destroy_buffer, action);
  MemoryRequirements needs;
  api.buffer_requirements(context.device(), made.buffer.get(), &needs);

  const MemoryProperties& memory = context.adapter.memory;
  const MemoryAllocateFlagsInfo addressed;
  MemoryAllocateInfo info{.bytes = needs.bytes, .type = memory_type(memory, needs.types, side)};
  info.header.next = &addressed;
  const Size heap_bytes = memory.heaps.at(memory.types.at(info.type).heap).bytes;
  if (needs.bytes > heap_bytes) fail<DeviceError>("Vulkan could not {}: it has {} in all", action, heap_bytes);
  made.memory = context.make(api.allocate_memory, info, api.free_memory, action);
  check(api.bind_memory(context.device(), made.buffer.get(), made.memory.get(), 0), action);

  const BufferDeviceAddressInfo which{.buffer = made.buffer.get()};
  made.address = api.buffer_address(context.device(), &which);
  if (side == Side::host) check(api.map_memory(context.device(), made.memory.get(), 0, bytes, 0, &made.mapped), action);
  return made;
}

void* Heap::allocate(std::size_t bytes) {
  const Size most = context_.adapter.largest_buffer - address_alignment;
  if (bytes > most) {
    fail<DeviceError>("a tensor on {} may have {} bytes, but this one needs {}", context_.adapter.model(), most, bytes);
  }
  Buffer buffer = make_buffer(context_, bytes + address_alignment, Side::device);
  const Size address = round_up(buffer.address, address_alignment);
  const std::lock_guard lock(mutex_);
  buffers_.emplace(address, std::move(buffer));
  return std::bit_cast<void*>(address);
}

void Heap::free(void* address) {
  context_.drain();
  const std::lock_guard lock(mutex_);
  buffers_.erase(std::bit_cast<Size>(address));
}

void Heap::upload(void* destination, const void* source, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const Place to = locate(destination, bytes);
  for (Size done = 0; done < bytes;) {
    const Size part = prepare_staging(bytes - done);
    std::memcpy(staging_.mapped, static_cast<const char*>(source) + done, part);
    copy({staging_.buffer.get(), 0}, {to.buffer, to.offset + done}, part);
    done += part;
  }
}

void Heap::download(void* destination, const void* source, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const Place from = locate(source, bytes);
  for (Size done = 0; done < bytes;) {
    const Size part = prepare_staging(bytes - done);
    copy({from.buffer, from.offset + done}, {staging_.buffer.get(), 0}, part);
    std::memcpy(static_cast<char*>(destination) + done, staging_.mapped, part);
    done += part;
  }
}

Heap::Place Heap::locate(const void* address, std::size_t bytes) {
  const auto start = std::bit_cast<Size>(address);
  const auto after = buffers_.upper_bound(start);
  const Buffer* buffer = after == buffers_.begin() ? nullptr : &std::prev(after)->second;
  require(buffer != nullptr && start + bytes <= buffer->address + buffer->bytes,
          "a tensor on {} must lie in memory that warpkiln allocated there, but has {} bytes at {}",
          context_.adapter.model(), bytes, address);
  return {buffer->buffer.get(), start - buffer->address};
}

Size Heap::prepare_staging(std::size_t bytes) {
  const Size part = std::min<Size>(bytes, most_staging_bytes);
  if (staging_.bytes < part) {
    const Buffer old = std::exchange(staging_, make_buffer(context_, std::bit_ceil(part), Side::host));
  }
  return part;
}

void Heap::copy(Place from, Place to, Size bytes) {
  const BufferCopy region{from.offset, to.offset, bytes};
  context_.submit([&](Handle commands) { context_.api.copy_buffer(commands, from.buffer, to.buffer, 1, &region); });
  context_.wait();
}

}  // namespace warpkiln::runtime::vulkan
