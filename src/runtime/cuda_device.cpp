#include <array>

#include "runtime/cuda_driver.h"
#include "runtime/cuda_executable.h"
#include "runtime/device_kinds.h"
#include "runtime/gpu_device.h"
#include "support/error.h"
#include "support/integers.h"
#include "support/process.h"

namespace warpkiln::runtime {
namespace {

using cuda::DeviceAttribute;

/// A name that ends in "a" has instructions that no other architecture has.
bool is_exclusive(const target::Target& target) { return target.name.ends_with('a'); }

const target::Target& best_target(int major, int minor) {
  if (const target::Target* best = target::for_nvidia(major, minor)) return *best;
  fail<DeviceError>("the GPU's compute capability must be 8.0 or more, but is {}.{}", major, minor);
}

const target::Target& choose_target(int major, int minor, int most_shared_bytes) {
  const target::Target& best = best_target(major, minor);
  const std::optional<std::string> forced = environment("WARPKILN_CUDA_TARGET");
  if (!forced) return best;
  std::string usable;
  for (const std::string& name : target::names()) {
    const target::Target& target = target::named(name);
    const bool fits =
        target.language == target::Language::cuda && !is_exclusive(target) && target.shared_bytes <= most_shared_bytes;
    if (&target != &best && !fits) continue;
    if (name == *forced) return target;
    usable += usable.empty() ? name : ", " + name;
  }
  fail<ArgumentError>("WARPKILN_CUDA_TARGET must be one of {} on this GPU, but is \"{}\"", usable, *forced);
}

ProgramSource programs_of(const target::Target& target, int major, int minor, int driver_major) {
  const std::string architecture = is_exclusive(target) ? target.name : fmt::format("sm_{}{}", major, minor);
  return {target, architecture, [&] { return find_nvrtc(architecture, driver_major); }};
}

}  // namespace

ProgramSource cuda_programs(int major, int minor) {
  return programs_of(best_target(major, minor), major, minor, any_driver);
}

std::unique_ptr<Device> make_cuda_device(int index) {
  const cuda::Driver& driver = cuda::driver();
  if (index >= driver.device_count) {
    fail<DeviceError>("there is no cuda:{}: the last GPU is cuda:{}", index, driver.device_count - 1);
  }
  int handle = 0;
  driver.check(driver.device_get(&handle, index), "find the GPU");
  const auto attribute = [&](DeviceAttribute which) {
    int value = 0;
    driver.check(driver.device_attribute(&value, which, handle), "query the GPU");
    return value;
  };
  std::array<char, 256> model{};
  driver.check(driver.device_name(model.data(), length(model) - 1, handle), "query the GPU");

  const int major = attribute(DeviceAttribute::major);
  const int minor = attribute(DeviceAttribute::minor);
  const int cores = attribute(DeviceAttribute::multiprocessors);
  const target::Target& target = choose_target(major, minor, attribute(DeviceAttribute::most_shared_bytes));
  ProgramSource programs = programs_of(target, major, minor, driver.major_version);
  Device::Properties properties{
      .name = fmt::format("cuda:{}", index),
      .description = fmt::format("{}, {} multiprocessors, {} kernels", model.data(), cores, target.name),
      .target = &target,
      .cores = cores,
      .uses_host_memory = false,
      .caveat = programs.caveat()};
  return gpu::make_device(std::move(properties), driver, handle, std::move(programs), cuda::load_executable);
}

}  // namespace warpkiln::runtime
