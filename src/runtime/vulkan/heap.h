// A device's memory. Kernels and callers know it by address, as on any other GPU, so no tensor is held to the range of
// a descriptor.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>

#include "runtime/vulkan/context.h"

namespace warpkiln::runtime::vulkan {

struct Buffer {
  Owned memory, buffer;
  Size address = 0;
  Size bytes = 0;
  void* mapped = nullptr;  ///< Of a buffer for the host.
};

enum class Side : std::uint8_t { device, host };

Buffer make_buffer(const Context& context, Size bytes, Side side);

class Heap {
 public:
  explicit Heap(Context& context) : context_(context) {}

  void* allocate(std::size_t bytes);
  /// Waits for what is queued, which may still use it.
  void free(void* address);

  /// Both have finished when they return.
  void upload(void* destination, const void* source, std::size_t bytes);
  void download(void* destination, const void* source, std::size_t bytes);

 private:
  struct Place {
    Handle buffer;
    Size offset;
  };

  Place locate(const void* address, std::size_t bytes);
  /// Makes the staging buffer fit as much of a copy as it should, and says how much that is.
  Size prepare_staging(std::size_t bytes);
  void copy(Place from, Place to, Size bytes);

  Context& context_;
  std::mutex mutex_;
  std::map<Size, Buffer> buffers_;  ///< By the address that was handed out.
  Buffer staging_;
};

}  // namespace warpkiln::runtime::vulkan
