#include "runtime/hip_driver.h"

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "support/error.h"
#include "support/process.h"
#include "support/shared_library.h"

namespace warpkiln::runtime::hip {
namespace {

/// A version is its major number times this, plus its minor number times a hundredth of this, plus the patch.
constexpr int major_version_unit = 10'000'000;

gpu::Context context_of(int device) { return reinterpret_cast<gpu::Context>(std::intptr_t{device}); }
int device_of(gpu::Context context) { return static_cast<int>(reinterpret_cast<std::intptr_t>(context)); }

SharedLibrary open_runtime() {
  if (const std::optional<std::string> chosen = environment("WARPKILN_HIP_RUNTIME")) {
    try {
      return SharedLibrary(*chosen);
    } catch (const DeviceError& error) {
      fail<DeviceError>("no HIP runtime: WARPKILN_HIP_RUNTIME must name libamdhip64, but {}", error.what());
    }
  }
  // PyTorch brings its own copy, and only that one knows its streams and memory.
  for (const char* name : {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"}) {
    if (SharedLibrary::is_loaded(name)) return SharedLibrary(name);
  }
  for (const std::string& folder : {std::string(), environment("ROCM_PATH").value_or("/opt/rocm") + "/lib/"}) {
    for (const char* name : {"libamdhip64.so.7", "libamdhip64.so.6"}) {
      try {
        return SharedLibrary(folder + name);
      } catch (const DeviceError&) {
        continue;
      }
    }
  }
  throw DeviceError("no HIP runtime: install ROCm 6 or 7, or name its libamdhip64 in WARPKILN_HIP_RUNTIME");
}

void bind_runtime(Driver& driver, const SharedLibrary& library) {
  library.bind(driver.device_properties, "hipGetDeviceProperties");
  library.bind(driver.get_device, "hipGetDevice");
  library.bind(driver.set_device, "hipSetDevice");
  library.bind(driver.load_module, "hipModuleLoadData");
  library.bind(driver.module_function, "hipModuleGetFunction");
  library.bind(driver.launch, "hipModuleLaunchKernel");
  library.bind(driver.allocate, "hipMalloc");
  library.bind(driver.free, "hipFree");
  library.bind(driver.fill_words, "hipMemsetD32Async");
  library.bind(driver.copy_to_device, "hipMemcpyHtoDAsync");
  library.bind(driver.copy_to_host, "hipMemcpyDtoHAsync");
  library.bind(driver.create_stream, "hipStreamCreateWithFlags");
  library.bind(driver.synchronize_stream, "hipStreamSynchronize");
  library.bind(driver.capture_status, "hipStreamIsCapturing");
  library.bind(driver.capture_info, "hipStreamGetCaptureInfo");
  library.bind(driver.exchange_capture_mode, "hipThreadExchangeStreamCaptureMode");
  library.bind(driver.create_event, "hipEventCreateWithFlags");
  library.bind(driver.destroy_event, "hipEventDestroy");
  library.bind(driver.record_event, "hipEventRecord");
  library.bind(driver.synchronize_event, "hipEventSynchronize");
  library.bind(driver.elapsed_milliseconds, "hipEventElapsedTime");
}

std::unique_ptr<Driver> start_runtime() {
  const SharedLibrary library = open_runtime();
  auto driver = std::make_unique<Driver>();
  Result (*get_count)(int*) = nullptr;
  Result (*get_version)(int*) = nullptr;
  library.bind(get_count, "hipGetDeviceCount");
  library.bind(get_version, "hipRuntimeGetVersion");
  library.bind(driver->error_name, "hipGetErrorName");
  library.bind(driver->error_string, "hipGetErrorString");

  // Any call starts the runtime.
  const Result counted = get_count(&driver->device_count);
  if (counted != gpu::no_device) driver->check(counted, "start the HIP runtime");
  if (counted == gpu::no_device || driver->device_count == 0) {
    throw DeviceError("the HIP runtime finds no GPU: it needs the amdgpu driver, and access to /dev/kfd and /dev/dri");
  }
  int version = 0;
  driver->check(get_version(&version), "read the HIP runtime's version");
  if (version < 6 * major_version_unit) {
    fail<DeviceError>("the HIP runtime must be that of ROCm 6.0 or later, but is {}.{}", version / major_version_unit,
                      version % major_version_unit / (major_version_unit / 100));
  }
  bind_runtime(*driver, library);
  return driver;
}

}  // namespace

Result Driver::open(gpu::Context* context, int device) const {
  *context = context_of(device);
  return 0;
}

Result Driver::enter(gpu::Context context, gpu::Context* previous) const {
  int current = 0;
  const Result result = get_device(&current);
  *previous = context_of(current);
  return result != 0 || *previous == context ? result : set_device(device_of(context));
}

void Driver::leave(gpu::Context previous) const { set_device(device_of(previous)); }

// ROCm 6 gives streams no numbers, so the handle has to serve.
Result Driver::identify(Stream stream, std::uint64_t* id) const {
  *id = reinterpret_cast<std::uintptr_t>(stream);
  return 0;
}

std::string Driver::explain(Result result) const {
  return fmt::format("{} ({})", error_string(result), error_name(result));
}

const Driver& driver() {
  static auto* const drivers = new OnceTable<Driver>;
  return drivers->get(Key("hip"), start_runtime);
}

}  // namespace warpkiln::runtime::hip
