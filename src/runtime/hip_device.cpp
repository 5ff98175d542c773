#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/device_kinds.h"
#include "runtime/gpu_device.h"
#include "runtime/hip_driver.h"
#include "support/error.h"

namespace warpkiln::runtime {
namespace {

class HipExecutable final : public Executable {
 public:
  HipExecutable(const gpu::Gpu& gpu, Program program, const std::string& name)
      : gpu_(gpu), program_(std::move(program)), function_(gpu::load_function(gpu, program_.binary, name)) {}

  void launch(int blocks, std::span<const ir::Argument> arguments, Stream stream) const override {
    if (blocks <= 0) return;
    constexpr unsigned dynamic_shared_bytes = 0;  // The source declares all of its LDS.
    PackedArguments packed(program_.signature, arguments);
    const gpu::ContextScope scope(gpu_);
    gpu_.driver->check(gpu_.driver->launch(function_, blocks, 1, 1, program_.signature.threads, 1, 1,
                                           dynamic_shared_bytes, stream, packed.pointers(), nullptr),
                       "launch the kernel");
  }

 private:
  gpu::Gpu gpu_;
  Program program_;  ///< HIP does not promise to copy a code object.
  gpu::Function function_;
};

std::unique_ptr<const Executable> load_code_object(const gpu::Gpu& gpu, const Program& program,
                                                   const std::string& name) {
  return std::make_unique<HipExecutable>(gpu, program, name);
}

/// The chips of a generation share their instructions and their LDS.
const target::Target& target_for_amd(std::string_view architecture) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> generations{{{"gfx110", "gfx1100"},
                                                                                      {"gfx115", "gfx1100"},
                                                                                      {"gfx120", "gfx1201"},
                                                                                      {"gfx942", "gfx942"},
                                                                                      {"gfx1250", "gfx1250"}}};
  for (const auto& [start, name] : generations) {
    if (architecture.starts_with(start)) return target::named(name);
  }
  fail<DeviceError>("the GPU must be a gfx110x, gfx115x, gfx120x, gfx942 or gfx1250, but is a {}", architecture);
}

}  // namespace

ProgramSource hip_programs(std::string_view architecture) {
  return {target_for_amd(architecture), std::string(architecture), [&] { return find_hip_compiler(architecture); }};
}

std::unique_ptr<Device> make_hip_device(int index) {
  const hip::Driver& driver = hip::driver();
  if (index >= driver.device_count) {
    fail<DeviceError>("there is no hip:{}: the last GPU is hip:{}", index, driver.device_count - 1);
  }
  hip::DeviceProperties found{};
  driver.check(driver.device_properties(&found, index), "query the GPU");
  // Code that names none of the features after the colon runs with any of them.
  const std::string_view full_name = found.architecture.data();
  ProgramSource programs = hip_programs(full_name.substr(0, full_name.find(':')));
  const target::Target& target = programs.target();
  Device::Properties properties{.name = fmt::format("hip:{}", index),
                                .description = fmt::format("{}, {} multiprocessors, {} kernels", found.name.data(),
                                                           found.compute_units, target.name),
                                .target = &target,
                                .cores = found.compute_units,
                                .uses_host_memory = false,
                                .caveat = programs.caveat()};
  return gpu::make_device(std::move(properties), driver, index, std::move(programs), load_code_object);
}

}  // namespace warpkiln::runtime
