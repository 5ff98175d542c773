// A libcuda that runs nothing. It is written against the real cuda.h, holds its callers to the driver's rules, and
// records what they ask for.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace warpkiln::testing {

struct StandInStream {
  std::uint64_t id = 0;
  bool capturing = false;
  std::uint64_t capture_id = 0;
  int synchronizations = 0;
};

/// What it writes in place of a tensor map.
struct StandInMap {
  void* address;
  std::array<std::uint64_t, 4> sizes;
  std::array<std::uint64_t, 3> strides;
  std::array<std::uint32_t, 4> box;
  std::uint32_t rank;
  std::uint32_t swizzle_bytes;
  bool is_bf16;
  bool promotes_128_bytes;
};

struct StandInLaunch {
  int device = -1;
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  void* stream = nullptr;
  bool starts_early = false;
  std::array<std::array<std::byte, 128>, 8> arguments{};
};

struct StandIn {
  // Set by the test.
  int start_result = 0;
  int version = 13000;
  int devices = 2;
  int major = 9;
  int minor = 0;
  int most_shared_bytes = 232448;
  bool capturing = false;  ///< Some stream is.
  int launch_result = 0;
  std::array<std::size_t, 8> argument_bytes{};

  // Recorded.
  std::atomic<int> retains{0};
  std::atomic<int> pushes{0};
  std::atomic<int> pops{0};
  std::atomic<int> allocations{0};
  std::atomic<int> frees{0};
  std::atomic<int> events{0};
  std::array<char, 16> architecture{};  ///< Of the last module, as "sm_89".
  StandInLaunch launch;
};

}  // namespace warpkiln::testing
