#include <array>

#include "runtime/cuda_counters.h"
#include "runtime/cuda_driver.h"
#include "runtime/cuda_executable.h"
#include "runtime/cuda_scratch.h"
#include "runtime/device_kinds.h"
#include "support/error.h"
#include "support/integers.h"
#include "support/process.h"

namespace warpkiln::runtime {
namespace {

using cuda::ContextScope;
using cuda::DeviceAttribute;
using cuda::Driver;

class CudaDevice final : public Device {
 public:
  CudaDevice(Properties properties, int handle, std::unique_ptr<Compiler> compiler)
      : Device(std::move(properties)), handle_(handle), compiler_(std::move(compiler)) {}

  void* counters(Stream stream) override { return opened().counters.for_launch_on(stream); }

  void with_scratch(std::size_t bytes, Stream stream, const std::function<void(void*)>& work) override {
    opened().scratch.lend(bytes, stream, work);
  }

  Memory allocate(std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    const cuda::Gpu gpu = opened().gpu;
    const ContextScope scope(gpu);
    void* address = nullptr;
    driver_.check(driver_.allocate(&address, bytes), fmt::format("allocate {} bytes on {}", bytes, name()));
    // Not a `ContextScope`, which may throw.
    return {address, [gpu](void* owned) {
              cuda::Context popped = nullptr;
              if (gpu.driver->push_context(gpu.context) != 0) return;
              gpu.driver->free(owned);
              gpu.driver->pop_context(&popped);
            }};
  }

  void copy_to_device(void* destination, const void* source, std::size_t bytes, Stream stream) override {
    const ContextScope scope(opened().gpu);
    if (bytes > 0) driver_.check(driver_.copy_to_device(destination, source, bytes, stream), "copy to the GPU");
    synchronize(stream);
  }

  void copy_to_host(void* destination, const void* source, std::size_t bytes, Stream stream) override {
    const ContextScope scope(opened().gpu);
    if (bytes > 0) driver_.check(driver_.copy_to_host(destination, source, bytes, stream), "copy from the GPU");
    synchronize(stream);
  }

  void synchronize(Stream stream) override {
    const ContextScope scope(opened().gpu);
    driver_.check(driver_.synchronize_stream(stream), "finish the GPU's work");
  }

  double time(const std::function<void()>& work, Stream stream) override {
    const ContextScope scope(opened().gpu);
    const auto start = make_event();
    const auto end = make_event();
    driver_.check(driver_.record_event(start.get(), stream), "record an event");
    work();
    driver_.check(driver_.record_event(end.get(), stream), "record an event");
    driver_.check(driver_.synchronize_event(end.get()), "finish the GPU's work");
    float milliseconds = 0;
    driver_.check(driver_.elapsed_milliseconds(&milliseconds, start.get(), end.get()), "read the time");
    return milliseconds * 1e-3;
  }

 private:
  /// What costs time and GPU memory, and so is not made merely to list the device.
  struct Opened {
    explicit Opened(const cuda::Gpu& primary) : gpu(primary), counters(primary), scratch(primary) {}

    cuda::Gpu gpu;
    cuda::CounterPool counters;
    cuda::ScratchPool scratch;
  };

  Opened& opened() {
    return opened_.get(Key("context"), [&] {
      cuda::Gpu gpu{&driver_};
      driver_.check(driver_.retain_primary_context(&gpu.context, handle_), "open " + name());
      return std::make_unique<Opened>(gpu);
    });
  }

  [[nodiscard]] std::unique_ptr<cuda::OpaqueEvent, cuda::Result (*)(cuda::Event)> make_event() const {
    cuda::Event event = nullptr;
    driver_.check(driver_.create_event(&event, 0), "create an event");
    return {event, driver_.destroy_event};
  }

  std::unique_ptr<const Executable> load(ir::Kernel kernel) override {
    const std::string entry_point = kernel.name;
    const Program program = obtain_program(std::move(kernel), target(), *compiler_);
    return cuda::load_executable(opened().gpu, program, entry_point);
  }

  const Driver& driver_ = cuda::driver();
  int handle_;
  std::unique_ptr<Compiler> compiler_;
  OnceTable<Opened> opened_;
};

/// A name that ends in "a" has instructions that no other architecture has.
bool is_exclusive(const target::Target& target) { return target.name.ends_with('a'); }

const target::Target& choose_target(int major, int minor, int most_shared_bytes) {
  const target::Target* best = target::for_nvidia(major, minor);
  if (best == nullptr)
    fail<DeviceError>("the GPU's compute capability must be 8.0 or more, but is {}.{}", major, minor);
  const std::optional<std::string> forced = environment("WARPKILN_CUDA_TARGET");
  if (!forced) return *best;
  std::string usable;
  for (const std::string& name : target::names()) {
    const target::Target& target = target::named(name);
    const bool fits =
        target.language == target::Language::cuda && !is_exclusive(target) && target.shared_bytes <= most_shared_bytes;
    if (&target != best && !fits) continue;
    if (name == *forced) return target;
    usable += usable.empty() ? name : ", " + name;
  }
  fail<ArgumentError>("WARPKILN_CUDA_TARGET must be one of {} on this GPU, but is \"{}\"", usable, *forced);
}

}  // namespace

std::unique_ptr<Device> make_cuda_device(int index) {
  const Driver& driver = cuda::driver();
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
  const std::string architecture = is_exclusive(target) ? target.name : fmt::format("sm_{}{}", major, minor);
  Device::Properties properties{
      .name = fmt::format("cuda:{}", index),
      .description = fmt::format("{}, {} multiprocessors, {} kernels", model.data(), cores, target.name),
      .target = &target,
      .cores = cores,
      .uses_host_memory = false};
  return std::make_unique<CudaDevice>(std::move(properties), handle, find_nvrtc(architecture, driver.major_version));
}

}  // namespace warpkiln::runtime
