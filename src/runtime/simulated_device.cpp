#include "passes/pipeline.h"
#include "runtime/device_kinds.h"
#include "runtime/program.h"
#include "sim/simulator.h"

namespace warpkiln::runtime {
namespace {

/// Enough for blocks to contend, and few enough that each gets several tiles of a small problem.
constexpr int simulated_cores = 2;

class SimulatedExecutable final : public Executable {
 public:
  explicit SimulatedExecutable(ir::Kernel kernel) : kernel_(std::move(kernel)) {}

  void launch(int blocks, std::span<const ir::Argument> arguments, Stream /*stream*/) const override {
    if (blocks > 0) sim::simulate(kernel_, blocks, arguments);
  }

 private:
  ir::Kernel kernel_;
};

class SimulatedDevice final : public Device {
 public:
  using Device::Device;

 private:
  std::unique_ptr<const Executable> load(ir::Kernel kernel) override {
    passes::lower(kernel, target());
    count_compile();
    return std::make_unique<SimulatedExecutable>(std::move(kernel));
  }
};

}  // namespace

std::unique_ptr<Device> make_simulated_device(const target::Target& target) {
  return std::make_unique<SimulatedDevice>(
      Device::Properties{.name = "sim:" + target.name,
                         .description = "a simulated GPU: slow, and checks every access",
                         .target = &target,
                         .cores = simulated_cores});
}

}  // namespace warpkiln::runtime
