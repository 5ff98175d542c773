#include "runtime/cuda_driver.h"

#include "support/error.h"
#include "support/process.h"
#include "support/shared_library.h"

namespace warpkiln::runtime::cuda {
namespace {

constexpr Result not_initialized = 3;
constexpr Result stub_library = 34;

SharedLibrary open_library(const std::string& path) {
  try {
    return SharedLibrary(path);
  } catch (const DeviceError& error) {
    fail<DeviceError>("no NVIDIA driver: {}", error.what());
  }
}

// Where a name has a _v2, the plain one is an older interface.
void bind_functions(Driver& driver, const SharedLibrary& library) {
  library.bind(driver.device_get, "cuDeviceGet");
  library.bind(driver.device_name, "cuDeviceGetName");
  library.bind(driver.device_attribute, "cuDeviceGetAttribute");
  library.bind(driver.retain_primary_context, "cuDevicePrimaryCtxRetain");
  library.bind(driver.current_context, "cuCtxGetCurrent");
  library.bind(driver.push_context, "cuCtxPushCurrent_v2");
  library.bind(driver.pop_context, "cuCtxPopCurrent_v2");
  library.bind(driver.load_module, "cuModuleLoadData");
  library.bind(driver.module_function, "cuModuleGetFunction");
  library.bind(driver.set_function_attribute, "cuFuncSetAttribute");
  library.bind(driver.launch, "cuLaunchKernel");
  library.bind(driver.launch_with_attributes, "cuLaunchKernelEx");
  library.bind(driver.encode_tensor_map, "cuTensorMapEncodeTiled");
  library.bind(driver.allocate, "cuMemAlloc_v2");
  library.bind(driver.free, "cuMemFree_v2");
  library.bind(driver.fill_words, "cuMemsetD32Async");
  library.bind(driver.copy_to_device, "cuMemcpyHtoDAsync_v2");
  library.bind(driver.copy_to_host, "cuMemcpyDtoHAsync_v2");
  library.bind(driver.create_stream, "cuStreamCreate");
  library.bind(driver.synchronize_stream, "cuStreamSynchronize");
  library.bind(driver.stream_id, "cuStreamGetId");
  library.bind(driver.capture_status, "cuStreamIsCapturing");
  // The first version has all that is needed, and every driver keeps it.
  library.bind(driver.capture_info, "cuStreamGetCaptureInfo");
  library.bind(driver.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  library.bind(driver.create_event, "cuEventCreate");
  library.bind(driver.destroy_event, "cuEventDestroy_v2");
  library.bind(driver.record_event, "cuEventRecord");
  library.bind(driver.synchronize_event, "cuEventSynchronize");
  // Its _v2 came with CUDA 12.8, and differs only in the errors that it reports.
  library.bind(driver.elapsed_milliseconds, "cuEventElapsedTime");
}

std::unique_ptr<Driver> start_driver() {
  const std::string path = environment("WARPKILN_CUDA_DRIVER").value_or("libcuda.so.1");
  const SharedLibrary library = open_library(path);
  auto driver = std::make_unique<Driver>();
  Result (*initialize)(unsigned flags) = nullptr;
  Result (*get_version)(int*) = nullptr;
  Result (*get_count)(int*) = nullptr;
  library.bind(initialize, "cuInit");
  library.bind(get_version, "cuDriverGetVersion");
  library.bind(get_count, "cuDeviceGetCount");
  library.bind(driver->error_name, "cuGetErrorName");
  library.bind(driver->error_string, "cuGetErrorString");

  const Result started = initialize(0);
  if (started == stub_library)
    fail<DeviceError>("no NVIDIA driver: {} is the CUDA toolkit's stub, made only for linking", path);
  if (started != gpu::no_device) {
    driver->check(started, "start the NVIDIA driver");
    driver->check(get_count(&driver->device_count), "count the GPUs");
  }
  if (driver->device_count == 0) throw DeviceError("the NVIDIA driver finds no GPU");

  int version = 0;
  driver->check(get_version(&version), "read the driver's version");
  driver->major_version = version / 1000;
  if (driver->major_version < 12) {
    fail<DeviceError>("the NVIDIA driver must support CUDA 12.0, but stops at {}.{}", version / 1000,
                      version % 1000 / 10);
  }
  bind_functions(*driver, library);
  return driver;
}

}  // namespace

Result Driver::enter(Context context, Context* previous) const {
  const Result result = current_context(previous);
  return result != 0 || *previous == context ? result : push_context(context);
}

std::string Driver::explain(Result result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (error_name(result, &name) != 0 || error_string(result, &meaning) != 0)
    return fmt::format("CUDA error {}", result);
  return fmt::format(
      "{} ({}){}", meaning, name,
      result == not_initialized ? ". CUDA does not work after a fork of a process that has used it" : "");
}

const Driver& driver() {
  static auto* const drivers = new OnceTable<Driver>;
  return drivers->get(Key("cuda"), start_driver);
}

}  // namespace warpkiln::runtime::cuda
