// The part of cuda.h that is used, so that the build needs no CUDA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime/device.h"

namespace warpkiln::runtime::cuda {

using Result = int;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Event = struct OpaqueEvent*;

enum class DeviceAttribute : unsigned { multiprocessors = 16, major = 75, minor = 76, most_shared_bytes = 97 };
enum class FunctionAttribute : unsigned { most_dynamic_shared_bytes = 8 };
enum class CaptureMode : unsigned { relaxed = 2 };

inline constexpr unsigned non_blocking_stream = 1;
inline constexpr std::uintptr_t per_thread_stream = 2;

/// A device's address is a 64-bit integer in cuda.h, and is passed just as a pointer is.
struct Driver {
  Result (*error_name)(Result, const char**){};
  Result (*error_string)(Result, const char**){};
  Result (*device_get)(int* device, int ordinal){};
  Result (*device_name)(char*, int length, int device){};
  Result (*device_attribute)(int*, DeviceAttribute, int device){};
  Result (*retain_primary_context)(Context*, int device){};
  Result (*current_context)(Context*){};
  Result (*push_context)(Context){};
  Result (*pop_context)(Context*){};
  Result (*load_module)(Module*, const void* image){};
  Result (*module_function)(Function*, Module, const char* name){};
  Result (*set_function_attribute)(Function, FunctionAttribute, int value){};
  Result (*launch)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, Stream, void** arguments, void** extra){};
  Result (*encode_tensor_map)(void* map, unsigned type, std::uint32_t rank, void* address, const std::uint64_t* sizes,
                              const std::uint64_t* strides, const std::uint32_t* box, const std::uint32_t* steps,
                              unsigned interleave, unsigned swizzle, unsigned l2_promotion, unsigned fill){};
  Result (*allocate)(void**, std::size_t bytes){};
  Result (*free)(void*){};
  Result (*fill_words)(void*, unsigned word, std::size_t count, Stream){};
  Result (*copy_to_device)(void*, const void*, std::size_t bytes, Stream){};
  Result (*copy_to_host)(void*, const void*, std::size_t bytes, Stream){};
  Result (*create_stream)(Stream*, unsigned flags){};
  Result (*synchronize_stream)(Stream){};
  Result (*stream_id)(Stream, std::uint64_t*){};
  Result (*capture_status)(Stream, unsigned*){};
  Result (*exchange_capture_mode)(CaptureMode*){};
  Result (*create_event)(Event*, unsigned flags){};
  Result (*destroy_event)(Event){};
  Result (*record_event)(Event, Stream){};
  Result (*synchronize_event)(Event){};
  Result (*elapsed_milliseconds)(float*, Event start, Event end){};

  int major_version = 0;
  int device_count = 0;

  /// Throws a `DeviceError` that begins "could not " and `what`.
  void check(Result result, std::string_view what) const {
    if (result != 0) report(result, what);
  }
  [[noreturn]] void report(Result result, std::string_view what) const;
};

/// Loaded and started at the first call. Throws `DeviceError` if it cannot be.
const Driver& driver();

/// A device's primary context, which PyTorch and the CUDA runtime use too.
struct Gpu {
  const Driver* driver = nullptr;
  Context context = nullptr;
};

/// Makes a context current on this thread for a while, unless it is already.
class ContextScope {
 public:
  explicit ContextScope(const Gpu& gpu);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  const Driver* driver_;
  bool pushed_ = false;
};

/// While any stream is being captured into a graph, the driver refuses to allocate or wait, in case the graph should
/// have held the effect. This tells it that what the thread does here is no part of any graph.
class OutsideCapture {
 public:
  explicit OutsideCapture(const Driver& driver) : driver_(&driver) { driver_->exchange_capture_mode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { driver_->exchange_capture_mode(&mode_); }

 private:
  const Driver* driver_;
  CaptureMode mode_ = CaptureMode::relaxed;
};

}  // namespace warpkiln::runtime::cuda
