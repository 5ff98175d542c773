// A call goes:
//
//   Device& device = device_named("cuda");
//   const Executable& executable = device.executable(Key("scale", dtype), [&] { return scale_kernel(dtype); });
//   executable.launch(blocks, arguments, stream);
//
// Once warm, none of the three allocates or takes a lock. Any thread may call anything here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/argument.h"
#include "ir/ir.h"
#include "runtime/key.h"
#include "runtime/once_table.h"
#include "target/target.h"

namespace warpkiln::runtime {

/// A `CUstream` or a `hipStream_t`, where null is the legacy default stream. Devices that use host memory ignore it.
using Stream = void*;

/// A device's memory, at a multiple of 256 bytes.
using Memory = std::unique_ptr<void, std::function<void(void*)>>;

/// How many counters `Device::counters` gives.
inline constexpr int counter_count = 8;

/// A kernel that is loaded on one device.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Queues the blocks on `stream`. On a device that uses host memory, they have finished when it returns.
  virtual void launch(int blocks, std::span<const ir::Argument> arguments, Stream stream) const = 0;
};

/// The defaults are those of a device that uses host memory.
class Device {
 public:
  struct Properties {
    std::string name;         ///< In full, as "cuda:0".
    std::string description;  ///< For people.
    const target::Target* target = nullptr;
    int cores = 1;  ///< Multiprocessors, or threads.
    bool uses_host_memory = true;
    std::string caveat{};  ///< For people: what it cannot do here.
  };

  explicit Device(Properties properties) : properties_(std::move(properties)) {}
  virtual ~Device() = default;

  [[nodiscard]] const std::string& name() const { return properties_.name; }
  [[nodiscard]] const std::string& description() const { return properties_.description; }
  [[nodiscard]] const std::string& caveat() const { return properties_.caveat; }
  [[nodiscard]] const target::Target& target() const { return *properties_.target; }
  [[nodiscard]] int cores() const { return properties_.cores; }
  [[nodiscard]] bool uses_host_memory() const { return properties_.uses_host_memory; }

  /// `build` returns Tile IR that depends on nothing but the key and the device. It runs the first time that this
  /// device sees the key. The executable lasts as long as the device.
  template <typename Build>
  const Executable& executable(const Key& key, const Build& build) {
    if (const Executable* idle = rehearsed(key, std::cref(build))) return *idle;
    return executables_.get(key, [&] { return load(build()); });
  }

  /// `counter_count` i32 zeros on the device, for the next launch that this thread makes on `stream`. No launch that
  /// could overlap it has the same ones. The kernel must leave them zero.
  virtual void* counters(Stream stream);

  /// Calls `work` with memory on the device for the launches that it makes on `stream`. No launch that could overlap
  /// them has the same. Its contents are undefined.
  virtual void with_scratch(std::size_t bytes, Stream stream, const std::function<void(void*)>& work);

  /// Whether what is queued on `stream` goes into a graph, and does not run.
  virtual bool is_capturing(Stream stream);

  /// The contents are undefined. No bytes give null.
  virtual Memory allocate(std::size_t bytes);
  /// Both copies follow what is queued on `stream`, and have finished when they return.
  virtual void copy_to_device(void* destination, const void* source, std::size_t bytes, Stream stream);
  virtual void copy_to_host(void* destination, const void* source, std::size_t bytes, Stream stream);
  /// Waits for what is queued. Throws `DeviceError` if a kernel failed.
  virtual void synchronize(Stream stream);
  /// The seconds that the device takes over what `work` queues on `stream`. Waits for it.
  virtual double time(const std::function<void()>& work, Stream stream);

 private:
  virtual std::unique_ptr<const Executable> load(ir::Kernel kernel) = 0;
  /// Null unless this thread is in a rehearsal; see "runtime/rehearsal.h".
  const Executable* rehearsed(const Key& key, const std::function<ir::Kernel()>& build);

  Properties properties_;
  OnceTable<const Executable> executables_;
};

/// "cpu", "cuda" (which is "cuda:0"), "cuda:N", "hip", "hip:N" or "sim:TARGET". The device lasts as long as the
/// process. A name of another form is an `ArgumentError`; a device that this machine lacks is a `DeviceError` that says
/// why.
Device& device_named(std::string_view name);

/// The first GPU that can be used, else the CPU.
Device& best_device();

struct DeviceStatus {
  std::string name;
  bool available = false;
  std::string description;  ///< What it is, or why it is missing.
};

/// Every device, and every kind of device that is missing. It starts the GPU drivers.
std::vector<DeviceStatus> list_devices();

}  // namespace warpkiln::runtime
