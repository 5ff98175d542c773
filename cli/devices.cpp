#include <fmt/core.h>

#include "cli/command.h"
#include "runtime/device.h"

namespace warpkiln::cli {
namespace {

class DevicesCommand final : public Command {
 public:
  void declare(Flags& /*flags*/) override {}

  Status run() override {
    for (const runtime::DeviceStatus& device : runtime::list_devices()) {
      fmt::print("{:<12}{}{}\n", device.name, device.available ? "" : "missing: ", device.description);
    }
    return Status::done;
  }
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<DevicesCommand>(); }

}  // namespace warpkiln::cli
