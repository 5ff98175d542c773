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

  /// Covers all that decides the binary, the source aside.
  [[nodiscard]] virtual std::string identity() const = 0;
  [[nodiscard]] virtual Binary compile(const std::string& source) const = 0;
};

enum class HipOutput : std::uint8_t { code_object, assembly };

/// These throw `DeviceError` if there is none. An NVRTC no newer than `driver_major` is preferred.
std::unique_ptr<Compiler> find_host_compiler();
std::unique_ptr<Compiler> find_nvrtc(std::string_view architecture, int driver_major = 99);
std::unique_ptr<Compiler> find_hip_compiler(std::string_view architecture, HipOutput output = HipOutput::code_object);
/// The path of the clang that it runs.
std::string find_hip_clang();

}  // namespace warpkiln::runtime
