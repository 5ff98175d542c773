#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/compile.h"

namespace warpkiln::runtime {

/// Turns source into a binary for one architecture. Finding one is cheap: nothing is loaded or run before `compile`.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// Changes when the compiler does. Its options come with warpkiln's sources, and need not be covered.
  [[nodiscard]] virtual std::string identity() const = 0;
  [[nodiscard]] virtual Binary compile(const std::string& source) const = 0;
};

enum class HipOutput : std::uint8_t { code_object, assembly };

inline constexpr int any_driver = 99;

/// These throw `DeviceError` if there is none. An NVRTC no newer than `driver_major` is preferred.
std::unique_ptr<Compiler> find_host_compiler();
std::unique_ptr<Compiler> find_nvrtc(std::string_view architecture, int driver_major = any_driver);
std::unique_ptr<Compiler> find_hip_compiler(std::string_view architecture, HipOutput output = HipOutput::code_object);
/// The path of the clang that it runs.
std::string find_hip_clang();

}  // namespace warpkiln::runtime
