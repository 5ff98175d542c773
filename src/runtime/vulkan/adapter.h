// A physical device: what it advertises, and what of that will be switched on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/vulkan/api.h"
#include "target/vulkan.h"

namespace warpkiln::runtime::vulkan {

/// The most that may be used of a device's cooperative matrices.
enum class Matrices : std::uint8_t { none, khr, nv2 };

struct Adapter {
  Handle physical{};
  Properties2 properties;
  MemoryProperties memory;
  Size largest_buffer = 0;
  /// Only some drivers say. Too many blocks cost less than too few, so others are taken for large.
  int multiprocessors = 128;
  Word queue_family = 0;
  bool pins_subgroup_size = false;
  std::vector<const char*> extensions;
  std::vector<Features> features;  ///< Not yet chained.
  target::VulkanAbilities abilities;

  [[nodiscard]] std::string model() const { return properties.name.data(); }
  /// Changes whenever the code that the driver makes may.
  [[nodiscard]] std::string driver() const;
};

/// Discrete GPUs come first and CPUs last.
std::vector<Handle> physical_devices(const Api& api);

/// Throws `DeviceError` if the device lacks something that every kernel needs.
Adapter inspect(const Api& api, Handle physical, Matrices most);

}  // namespace warpkiln::runtime::vulkan
