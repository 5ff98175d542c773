// The part of hip_runtime_api.h that is used, so that the build needs no ROCm.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "runtime/gpu_driver.h"

namespace warpkiln::runtime::hip {

using gpu::Result;

/// hipDeviceProp_t as the function `hipGetDeviceProperties` has always filled it. From ROCm 6 on, the header calls this
/// hipDeviceProp_tR0000, and turns the plain names into those of a newer pair.
struct alignas(8) DeviceProperties {
  std::array<char, 256> name;
  std::array<std::byte, 80> limits;
  int compute_units;
  std::array<std::byte, 56> features;
  std::array<char, 256> architecture;  ///< As "gfx942:sramecc+:xnack-".
  std::array<std::byte, 140> rest;
};

/// HIP has a current device where CUDA has a context, so a `Context` here is a device's number.
struct Driver final : gpu::Driver {
  const char* (*error_name)(Result){};
  const char* (*error_string)(Result){};
  Result (*device_properties)(DeviceProperties*, int device){};
  Result (*get_device)(int*){};
  Result (*set_device)(int){};

  Result open(gpu::Context* context, int device) const override;
  Result enter(gpu::Context context, gpu::Context* previous) const override;
  void leave(gpu::Context previous) const override;
  Result identify(Stream stream, std::uint64_t* id) const override;
  [[nodiscard]] std::string explain(Result result) const override;
};

/// Loaded and started at the first call. Throws `DeviceError` if it cannot be.
const Driver& driver();

}  // namespace warpkiln::runtime::hip
