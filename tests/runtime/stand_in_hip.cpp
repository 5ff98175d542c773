#include "runtime/stand_in_hip.h"

// Without the header the library is empty, and the tests that need it are skipped.
#if __has_include(<hip/hip_runtime_api.h>)
#include <elf.h>
#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runtime/hip_driver.h"

#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
#undef hipGetDeviceProperties
using FirstProperties = hipDeviceProp_tR0000;
#else
using FirstProperties = hipDeviceProp_t;
#endif

namespace {

namespace gpu = warpkiln::runtime::gpu;
using warpkiln::runtime::hip::DeviceProperties;
using warpkiln::runtime::hip::Driver;

static_assert(sizeof(DeviceProperties) == sizeof(FirstProperties) &&
              alignof(DeviceProperties) == alignof(FirstProperties));
static_assert(offsetof(DeviceProperties, compute_units) == offsetof(FirstProperties, multiProcessorCount));
static_assert(offsetof(DeviceProperties, architecture) == offsetof(FirstProperties, gcnArchName));
static_assert(gpu::no_device == hipErrorNoDevice && gpu::non_blocking_stream == hipStreamNonBlocking);
static_assert(static_cast<int>(gpu::CaptureMode::relaxed) == hipStreamCaptureModeRelaxed);
static_assert(hipSuccess == 0 && hipStreamCaptureStatusNone == 0 && hipEventDefault == 0);

/// Both are pointers, or both are numbers of one size.
template <typename Ours, typename Theirs>
constexpr bool passed_alike = std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> && sizeof(Ours) == sizeof(Theirs);

template <typename Our, typename... Ours, typename Their, typename... Theirs>
constexpr bool fits(Our (*Driver::* /*entry*/)(Ours...), Their (* /*function*/)(Theirs...)) {
  return passed_alike<Our, Their> && (passed_alike<Ours, Theirs> && ...);
}
template <typename Entry, typename Function>
constexpr bool fits(Entry gpu::Driver::*entry, Function* function) {
  return fits(static_cast<Entry Driver::*>(entry), function);
}

static_assert(fits(&Driver::error_name, hipGetErrorName) && fits(&Driver::error_string, hipGetErrorString) &&
              fits(&Driver::get_device, hipGetDevice) && fits(&Driver::set_device, hipSetDevice) &&
              fits(&Driver::load_module, hipModuleLoadData) && fits(&Driver::module_function, hipModuleGetFunction) &&
              fits(&Driver::launch, hipModuleLaunchKernel) &&
              fits(&Driver::allocate, static_cast<hipError_t (*)(void**, std::size_t)>(hipMalloc)) &&
              fits(&Driver::free, hipFree) && fits(&Driver::fill_words, hipMemsetD32Async) &&
              fits(&Driver::copy_to_device, hipMemcpyHtoDAsync) && fits(&Driver::copy_to_host, hipMemcpyDtoHAsync) &&
              fits(&Driver::create_stream, hipStreamCreateWithFlags) &&
              fits(&Driver::synchronize_stream, hipStreamSynchronize) &&
              fits(&Driver::capture_status, hipStreamIsCapturing) &&
              fits(&Driver::capture_info, hipStreamGetCaptureInfo) &&
              fits(&Driver::exchange_capture_mode, hipThreadExchangeStreamCaptureMode) &&
              fits(&Driver::create_event, hipEventCreateWithFlags) && fits(&Driver::destroy_event, hipEventDestroy) &&
              fits(&Driver::record_event, hipEventRecord) && fits(&Driver::synchronize_event, hipEventSynchronize) &&
              fits(&Driver::elapsed_milliseconds, hipEventElapsedTime));

/// Whether it is `const` depends on the version.
template <typename Source>
Source source_of(hipError_t (*)(hipDeviceptr_t, Source, std::size_t, hipStream_t));
using HostSource = decltype(source_of(hipMemcpyHtoDAsync));

std::recursive_mutex mutex;  ///< Guards what the calls record.
warpkiln::testing::StandInHip state;
std::list<std::vector<std::uint64_t>> allocations;
thread_local int current_device = 0;
thread_local hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;

hipError_t record(const std::string& call) {
  const std::lock_guard lock(mutex);
  state.calls.push_back(call + " on " + std::to_string(current_device));
  return hipSuccess;
}

/// For the calls that would spoil a capture.
hipError_t record_outside_capture(const std::string& call) {
  return state.capturing != nullptr && capture_mode != hipStreamCaptureModeRelaxed ? hipErrorStreamCaptureUnsupported
                                                                                   : record(call);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

warpkiln::testing::StandInHip* stand_in() { return &state; }

const char* hipGetErrorName(hipError_t error) {
  return error == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipErrorOther";
}
const char* hipGetErrorString(hipError_t /*error*/) { return "it failed"; }

hipError_t hipGetDeviceCount(int* count) {
  *count = state.count_result == 0 ? 2 : 0;
  return static_cast<hipError_t>(state.count_result);
}

hipError_t hipRuntimeGetVersion(int* version) {
  *version = state.version;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(FirstProperties* properties, int device) {
  std::memset(static_cast<void*>(properties), 0x55, sizeof *properties);
  std::strcpy(properties->name, "Stand-in");
  std::strcpy(properties->gcnArchName, state.architecture.c_str());
  properties->multiProcessorCount = 304 + device;
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  *device = current_device;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  current_device = device;
  return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_AMDGPU || header.e_type != ET_DYN)
    return hipErrorInvalidImage;
  const std::lock_guard lock(mutex);
  state.machine = header.e_flags & 0xFFU;
  *module = reinterpret_cast<hipModule_t>(const_cast<void*>(image));
  return record_outside_capture("hipModuleLoadData");
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  Elf64_Ehdr header;
  std::memcpy(&header, static_cast<void*>(module), sizeof header);
  const std::string_view image(reinterpret_cast<const char*>(module), header.e_shoff);
  // A kernel is known by the symbol of its descriptor.
  if (image.find(std::string(name) + ".kd") == std::string_view::npos) return hipErrorNotFound;
  *function = reinterpret_cast<hipFunction_t>(module);
  return record_outside_capture("hipModuleGetFunction");
}

hipError_t hipModuleLaunchKernel(hipFunction_t /*function*/, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t stream, void** arguments, void** extra) {
  if (grid_x == 0 || grid_y * grid_z * block_y * block_z != 1 || shared_bytes != 0 || extra != nullptr)
    return hipErrorInvalidValue;
  const std::lock_guard lock(mutex);
  if (state.on_launch) state.on_launch(stream, arguments);
  state.stream = stream;
  state.arguments.clear();
  for (const std::size_t bytes : state.argument_bytes)
    state.arguments.emplace_back(static_cast<char*>(*arguments++), bytes);
  if (state.launch_result != 0) return static_cast<hipError_t>(state.launch_result);
  return record("hipModuleLaunchKernel " + std::to_string(grid_x) + " x " + std::to_string(block_x));
}

hipError_t hipMalloc(void** address, std::size_t bytes) {
  if (bytes > (1U << 30U)) return hipErrorOutOfMemory;
  const std::lock_guard lock(mutex);
  std::size_t room = bytes + 256;
  *address = allocations.emplace_back(room / 8 + 1, ~std::uint64_t{0}).data();
  std::align(256, bytes, *address, room);
  return record_outside_capture("hipMalloc");
}

hipError_t hipFree(void* /*address*/) { return record_outside_capture("hipFree"); }

hipError_t hipMemsetD32Async(hipDeviceptr_t address, int word, std::size_t count, hipStream_t /*stream*/) {
  std::fill_n(static_cast<int*>(address), count, word);
  return record("hipMemsetD32Async");
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, HostSource from, std::size_t bytes, hipStream_t /*stream*/) {
  std::memcpy(to, from, bytes);
  return record("hipMemcpyHtoDAsync");
}

hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, std::size_t bytes, hipStream_t /*stream*/) {
  std::memcpy(to, from, bytes);
  return record("hipMemcpyDtoHAsync");
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  *stream = reinterpret_cast<hipStream_t>(&allocations);
  const bool agreed = reinterpret_cast<std::uintptr_t>(hipStreamPerThread) == gpu::per_thread_stream;
  return flags == hipStreamNonBlocking && agreed ? record("hipStreamCreateWithFlags") : hipErrorInvalidValue;
}

hipError_t hipStreamSynchronize(hipStream_t /*stream*/) { return record_outside_capture("hipStreamSynchronize"); }

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  *status = stream != nullptr && stream == state.capturing ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
  return hipSuccess;
}

hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status, unsigned long long* id) {
  *id = state.capture_id;
  return hipStreamIsCapturing(stream, status);
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned /*flags*/) {
  *event = reinterpret_cast<hipEvent_t>(&state);
  return record("hipEventCreateWithFlags");
}

hipError_t hipEventDestroy(hipEvent_t /*event*/) { return record("hipEventDestroy"); }
hipError_t hipEventRecord(hipEvent_t /*event*/, hipStream_t /*stream*/) { return record("hipEventRecord"); }
hipError_t hipEventSynchronize(hipEvent_t /*event*/) { return record_outside_capture("hipEventSynchronize"); }

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t /*start*/, hipEvent_t /*end*/) {
  *milliseconds = 250;
  return hipSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
#endif
