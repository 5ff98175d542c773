// What the drivers of CUDA and HIP have in common. Their functions differ in name, but take the same arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/device.h"

namespace warpkiln::runtime::gpu {

using Result = int;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Event = struct OpaqueEvent*;

enum class CaptureMode : unsigned { relaxed = 2 };

inline constexpr Result no_device = 100;
inline constexpr unsigned non_blocking_stream = 1;
inline constexpr std::uintptr_t per_thread_stream = 2;

struct Driver {
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  // A device's address is a 64-bit integer in cuda.h, and is passed just as a pointer is.
  Result (*load_module)(Module*, const void* image){};
  Result (*module_function)(Function*, Module, const char* name){};
  Result (*launch)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, Stream, void** arguments, void** extra){};
  Result (*allocate)(void**, std::size_t bytes){};
  Result (*free)(void*){};
  Result (*fill_words)(void*, unsigned word, std::size_t count, Stream){};
  Result (*copy_to_device)(void*, const void*, std::size_t bytes, Stream){};
  Result (*copy_to_host)(void*, const void*, std::size_t bytes, Stream){};
  Result (*create_stream)(Stream*, unsigned flags){};
  Result (*synchronize_stream)(Stream){};
  Result (*capture_status)(Stream, unsigned*){};
  Result (*capture_info)(Stream, unsigned* status, std::uint64_t* id){};
  Result (*exchange_capture_mode)(CaptureMode*){};
  Result (*create_event)(Event*, unsigned flags){};
  Result (*destroy_event)(Event){};
  Result (*record_event)(Event, Stream){};
  Result (*synchronize_event)(Event){};
  Result (*elapsed_milliseconds)(float*, Event start, Event end){};

  int device_count = 0;

  /// The context that PyTorch and the vendor's runtime use too.
  virtual Result open(Context* context, int device) const = 0;
  /// Makes a context current on this thread, unless it is already, and tells which one was.
  virtual Result enter(Context context, Context* previous) const = 0;
  /// Undoes an `enter` that changed the context.
  virtual void leave(Context previous) const = 0;
  /// A number that no other stream has.
  virtual Result identify(Stream stream, std::uint64_t* id) const = 0;
  [[nodiscard]] virtual std::string explain(Result result) const = 0;

  [[nodiscard]] bool is_capturing(Stream stream) const;

  /// Throws a `DeviceError` that begins "could not " and `what`.
  void check(Result result, std::string_view what) const {
    if (result != 0) report(result, what);
  }
  [[noreturn]] void report(Result result, std::string_view what) const;
};

struct Gpu {
  const Driver* driver = nullptr;
  Context context = nullptr;
};

/// Makes a GPU's context current on this thread for a while.
class ContextScope {
 public:
  explicit ContextScope(const Gpu& gpu) : gpu_(gpu) {
    gpu.driver->check(gpu.driver->enter(gpu.context, &previous_), "enter the GPU's context");
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    if (previous_ != gpu_.context) gpu_.driver->leave(previous_);
  }

 private:
  Gpu gpu_;
  Context previous_ = nullptr;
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

/// The module is never unloaded: a graph may hold its kernel.
Function load_function(const Gpu& gpu, const std::string& binary, const std::string& name);

}  // namespace warpkiln::runtime::gpu
