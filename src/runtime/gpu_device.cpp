#include "runtime/gpu_device.h"

#include <fmt/core.h>

#include "runtime/gpu_counters.h"
#include "runtime/gpu_scratch.h"

namespace warpkiln::runtime::gpu {
namespace {

class GpuDevice final : public Device {
 public:
  GpuDevice(Properties properties, const Driver& driver, int handle, ProgramSource programs, Loader loader)
      : Device(std::move(properties)),
        driver_(driver),
        handle_(handle),
        programs_(std::move(programs)),
        loader_(loader) {}

  void* counters(Stream stream) override { return opened().counters.for_launch_on(stream); }

  void with_scratch(std::size_t bytes, Stream stream, const std::function<void(void*)>& work) override {
    opened().scratch.lend(bytes, stream, work);
  }

  bool is_capturing(Stream stream) override {
    const ContextScope scope(opened().gpu);
    return driver_.is_capturing(stream);
  }

  Memory allocate(std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    const Gpu gpu = opened().gpu;
    const ContextScope scope(gpu);
    void* address = nullptr;
    driver_.check(driver_.allocate(&address, bytes), fmt::format("allocate {} bytes on {}", bytes, name()));
    // Not a `ContextScope`, which may throw.
    return {address, [gpu](void* owned) {
              Context previous = nullptr;
              if (gpu.driver->enter(gpu.context, &previous) != 0) return;
              gpu.driver->free(owned);
              if (previous != gpu.context) gpu.driver->leave(previous);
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
    explicit Opened(const Gpu& primary) : gpu(primary), counters(primary), scratch(primary) {}

    Gpu gpu;
    CounterPool counters;
    ScratchPool scratch;
  };

  Opened& opened() {
    return opened_.get(Key("context"), [&] {
      Gpu gpu{&driver_};
      driver_.check(driver_.open(&gpu.context, handle_), "open " + name());
      return std::make_unique<Opened>(gpu);
    });
  }

  [[nodiscard]] std::unique_ptr<OpaqueEvent, Result (*)(Event)> make_event() const {
    Event event = nullptr;
    driver_.check(driver_.create_event(&event, 0), "create an event");
    return {event, driver_.destroy_event};
  }

  std::unique_ptr<const Executable> load(ir::Kernel kernel) override {
    const std::string entry_point = kernel.name;
    const Program program = programs_.obtain(std::move(kernel));
    return loader_(opened().gpu, program, entry_point);
  }

  const Driver& driver_;
  int handle_;
  ProgramSource programs_;
  Loader loader_;
  OnceTable<Opened> opened_;
};

}  // namespace

std::unique_ptr<Device> make_device(Device::Properties properties, const Driver& driver, int handle,
                                    ProgramSource programs, Loader loader) {
  return std::make_unique<GpuDevice>(std::move(properties), driver, handle, std::move(programs), loader);
}

}  // namespace warpkiln::runtime::gpu
