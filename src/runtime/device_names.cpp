#include <algorithm>
#include <array>
#include <optional>

#include "runtime/cuda_driver.h"
#include "runtime/device.h"
#include "runtime/device_kinds.h"
#include "runtime/hip_driver.h"
#include "runtime/vulkan/device.h"
#include "runtime/vulkan/instance.h"
#include "support/error.h"
#include "support/parse_number.h"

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
    GpuKind{"vulkan", vulkan::device_count,
            [](int index) { return vulkan::make_device(vulkan::system_api(), index, vulkan::allowed_matrices()); }},
};

/// Never destroyed, so that threads may still be at work when the process exits.
OnceTable<Device>& devices() {
  static auto* const table = new OnceTable<Device>;
  return *table;
}

/// N for "KIND:N", and 0 for "KIND".
std::optional<int> index_in(std::string_view name, std::string_view kind) {
  if (name == kind) return 0;
  if (!name.starts_with(kind) || name[kind.size()] != ':') return std::nullopt;
  const std::optional<int> index = parse_number<int>(name.substr(kind.size() + 1));
  return index && *index >= 0 ? index : std::nullopt;
}

std::vector<std::string> simulator_names() {
  std::vector<std::string> names;
  for (const std::string& name : target::names()) {
    if (target::named(name).is_gpu()) names.push_back("sim:" + name);
  }
  return names;
}

/// Empty for a device of another kind. Making a Vulkan device runs kernels on it, which a mere list must not.
std::optional<vulkan::Glance> vulkan_glance(std::string_view name) {
  static auto* const glances = new OnceTable<vulkan::Glance>;
  const std::optional<int> index = index_in(name, "vulkan");
  if (!index) return std::nullopt;
  return glances->get(Key("vulkan", *index), [&] {
    return std::make_unique<vulkan::Glance>(
        vulkan::glance_at(vulkan::system_api(), *index, vulkan::allowed_matrices()));
  });
}

DeviceStatus status_of(const std::string& name) {
  const auto available = [&](const std::string& description, const std::string& caveat) {
    return DeviceStatus{name, true, description + (caveat.empty() ? "" : "; ") + caveat};
  };
  try {
    if (const auto glance = vulkan_glance(name)) return available(glance->description, glance->caveat);
    const Device& device = device_named(name);
    return available(device.description(), device.caveat());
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
  fail<ArgumentError>("device must be one of {}, but is \"{}\"", known, name);
}

Device& best_device() {
  for (const GpuKind& kind : gpu_kinds) {
    for (const DeviceStatus& gpu : list_gpus(kind)) {
      if (!gpu.available) continue;
      // Vulkan's drivers for CPUs are far slower than the `cpu` device.
      const auto glance = vulkan_glance(gpu.name);
      if (glance && glance->is_software) continue;
      try {
        return device_named(gpu.name);
      } catch (const DeviceError&) {
        continue;  // A Vulkan device may fail its first kernels.
      }
    }
  }
  return device_named("cpu");
}

std::vector<DeviceStatus> list_devices() {
  std::vector<DeviceStatus> all{status_of("cpu")};
  for (const GpuKind& kind : gpu_kinds) {
    for (DeviceStatus& gpu : list_gpus(kind)) all.push_back(std::move(gpu));
  }
  for (const std::string& name : simulator_names()) all.push_back(status_of(name));
  return all;
}

}  // namespace warpkiln::runtime
