#pragma once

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

/// Both throw `DeviceError` if there is none. An NVRTC no newer than `driver_major` is preferred.
std::unique_ptr<Compiler> find_host_compiler();
std::unique_ptr<Compiler> find_nvrtc(std::string_view architecture, int driver_major = 99);

}  // namespace warpkiln::runtime
