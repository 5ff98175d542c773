// A libamdhip64 that runs nothing. It is written against HIP's own header, and records each call in a line of text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace warpkiln::testing {

struct StandInHip {
  // Set by the test.
  int count_result = 0;
  int version = 60342134;
  std::string architecture = "gfx942:sramecc+:xnack-";
  void* capturing = nullptr;  ///< The stream that is, if any.
  std::uint64_t capture_id = 0;
  int launch_result = 0;
  std::vector<std::size_t> argument_bytes;
  std::function<void(void* stream, void** arguments)> on_launch;  ///< One launch at a time.

  // Recorded.
  std::vector<std::string> calls;  ///< As "hipMalloc on 1", with the current device. Queries are left out.
  unsigned machine = 0;            ///< EF_AMDGPU_MACH, of the last code object.
  std::vector<std::string> arguments;
  void* stream = nullptr;  ///< Of the last launch.
};

}  // namespace warpkiln::testing
