#include "warpkiln/cpp.h"

#include "runtime/compile.h"
#include "runtime/device.h"

namespace warpkiln {

std::vector<std::string> devices() {
  std::vector<std::string> names;
  for (const runtime::DeviceStatus& device : runtime::list_devices()) {
    if (device.available) names.push_back(device.name);
  }
  return names;
}

Stats stats() { return {.compiles = runtime::statistics().compiles}; }

}  // namespace warpkiln
