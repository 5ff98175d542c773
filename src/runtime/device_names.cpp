#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "runtime/cuda_driver.h"
#include "runtime/device.h"
#include "runtime/device_kinds.h"
#include "runtime/hip_driver.h"
#include "support/error.h"

namespace warpkiln::runtime {
namespace {

struct GpuKind {
  const char* name;
  int (*count)();  ///< Throws `DeviceError` if there is none.
  std::unique_ptr<Device> (*make)(int index);
};

/// The best first.
constexpr std::array gpu_kinds{
    GpuKind{"cuda", [] { return cuda::driver().device_count; }, make_cuda_device},
    GpuKind{"hip", [] { return hip::driver().device_count; }, make_hip_device},
};

constexpr std::array<std::string_view, 1> unbuilt_kinds{"vulkan"};

/// Never destroyed, so that threads may still be at work when the process exits.
OnceTable<Device>& devices() {
  static auto* const table = new OnceTable<Device>;
  return *table;
}

/// N for "KIND:N", and 0 for "KIND".
std::optional<int> index_in(std::string_view name, std::string_view kind) {
  if (name == kind) return 0;
  if (!name.starts_with(kind) || name[kind.size()] != ':') return std::nullopt;
  int index = 0;
  const char* end = name.data() + name.size();
  const std::from_chars_result parsed = std::from_chars(name.data() + kind.size() + 1, end, index);
  return parsed.ec == std::errc() && parsed.ptr == end && index >= 0 ? std::optional(index) : std::nullopt;
}

std::vector<std::string> simulator_names() {
  std::vector<std::string> names;
  for (const std::string& name : target::names()) {
    if (target::named(name).is_gpu()) names.push_back("sim:" + name);
  }
  return names;
}

DeviceStatus status_of(const std::string& name) {
  try {
    return {name, true, device_named(name).description()};
  } catch (const DeviceError& error) {
    return {name, false, error.what()};
  }
}

std::vector<DeviceStatus> list_gpus(const GpuKind& kind) {
  std::vector<DeviceStatus> found;
  try {
    const int count = kind.count();
    for (int index = 0; index < count; ++index) found.push_back(status_of(fmt::format("{}:{}", kind.name, index)));
  } catch (const DeviceError& error) {
    found.push_back({kind.name, false, error.what()});
  }
  return found;
}

}  // namespace

Device& device_named(std::string_view name) {
  for (const GpuKind& kind : gpu_kinds) {
    if (const std::optional<int> index = index_in(name, kind.name)) {
      return devices().get(Key(kind.name, *index), [&] { return kind.make(*index); });
    }
  }
  if (name == "cpu") return devices().get(Key("cpu"), make_cpu_device);
  std::string known = "cpu";
  for (const GpuKind& kind : gpu_kinds) known += fmt::format(", {0}, {0}:N", kind.name);
  for (const std::string& simulator : simulator_names()) {
    if (name == simulator) {
      const target::Target& target = target::named(name.substr(name.find(':') + 1));
      return devices().get(Key("sim", reinterpret_cast<std::uintptr_t>(&target)),
                           [&] { return make_simulated_device(target); });
    }
    known += ", " + simulator;
  }
  const bool planned =
      std::any_of(unbuilt_kinds.begin(), unbuilt_kinds.end(), [&](auto kind) { return index_in(name, kind); });
  if (planned) fail<ArgumentError>("device \"{}\" is not built yet; use one of {}", name, known);
  fail<ArgumentError>("device must be one of {}, but is \"{}\"", known, name);
}

Device& best_device() {
  for (const GpuKind& kind : gpu_kinds) {
    for (const DeviceStatus& gpu : list_gpus(kind)) {
      if (gpu.available) return device_named(gpu.name);
    }
  }
  return device_named("cpu");
}

std::vector<DeviceStatus> list_devices() {
  std::vector<DeviceStatus> all{status_of("cpu")};
  for (const GpuKind& kind : gpu_kinds) {
    for (DeviceStatus& gpu : list_gpus(kind)) all.push_back(std::move(gpu));
  }
  for (const std::string_view kind : unbuilt_kinds) all.push_back({std::string(kind), false, "not built yet"});
  for (const std::string& name : simulator_names()) all.push_back(status_of(name));
  return all;
}

}  // namespace warpkiln::runtime
