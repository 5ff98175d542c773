#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/device.h"
#include "support/process.h"
#include "warpkiln/error.h"

namespace warpkiln::test {

/// For a `SetUp`. Under WARPKILN_TEST_VULKAN=1, as in CI, the test fails instead.
inline void skip_without_vulkan(const std::string& reason) {
  if (environment("WARPKILN_TEST_VULKAN") == "1") GTEST_FAIL() << reason;
  GTEST_SKIP() << reason;
}

/// Lavapipe takes seconds over each kernel, so only some suites have Vulkan among their devices in every run.
inline std::vector<std::string> with_vulkan(std::vector<std::string> names) {
  if (std::find(names.begin(), names.end(), "vulkan") == names.end()) names.emplace_back("vulkan");
  return names;
}

/// 2^30 elements, but less on Vulkan, where a device need not allocate more than 1 GiB at once.
inline std::int64_t far_stride(const std::string& device) { return std::int64_t{1} << (device == "vulkan" ? 27 : 30); }

inline void need_vulkan_device() {
  try {
    runtime::device_named("vulkan");
  } catch (const DeviceError& error) {
    skip_without_vulkan(error.what());
  }
}

}  // namespace warpkiln::test
