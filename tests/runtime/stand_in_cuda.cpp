#include "runtime/stand_in_cuda.h"

// Without the toolkit the library is empty, and the tests that need it are skipped.
#if __has_include(<cuda.h>)
#include <cuda.h>
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#undef cuEventElapsedTime
#undef cuStreamGetCaptureInfo

using warpkiln::testing::StandIn;
using warpkiln::testing::StandInMap;
using warpkiln::testing::StandInStream;

struct CUctx_st {
  int device;
};

struct CUfunc_st {
  CUcontext context;
  int shared_bytes = 48 * 1024;
};

namespace {

StandIn state;
std::array<CUctx_st, 2> contexts{{{0}, {1}}};
StandInStream legacy_stream{.id = 1};
thread_local std::array<CUcontext, 8> context_stack{};
thread_local int context_depth = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUcontext current() { return context_stack[context_depth]; }

StandInStream& stream_of(CUstream handle) {
  const bool special = handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
  return special ? legacy_stream : *reinterpret_cast<StandInStream*>(handle);
}

template <typename Action>
CUresult anywhere(const Action& action) {
  action();
  return CUDA_SUCCESS;
}

template <typename Action>
CUresult in_context(const Action& action) {
  return current() == nullptr ? CUDA_ERROR_INVALID_CONTEXT : anywhere(action);
}

/// For the calls that would spoil a capture.
template <typename Action>
CUresult outside_capture(const Action& action) {
  if (state.capturing && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return in_context(action);
}

/// A real driver holds on to what it hands out, so a leak checker should see it held.
template <typename Made>
Made* kept(Made* made) {
  static std::mutex mutex;
  static auto* const all = new std::vector<void*>;
  const std::lock_guard lock(mutex);
  all->push_back(made);
  return made;
}

void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

/// ptxas leaves its options in a note.
void record_architecture(const void* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  const std::string_view bytes(static_cast<const char*>(image), header.e_shoff);
  const std::size_t option = bytes.find("-arch ");
  state.architecture = {};
  if (option == std::string_view::npos) return;
  const std::string_view rest = bytes.substr(option + std::strlen("-arch "), state.architecture.size() - 1);
  rest.copy(state.architecture.data(), rest.find(' '));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

StandIn* stand_in() { return &state; }

CUresult cuInit(unsigned /*flags*/) { return static_cast<CUresult>(state.start_result); }
CUresult cuDriverGetVersion(int* version) {
  return anywhere([&] { *version = state.version; });
}
CUresult cuDeviceGetCount(int* count) {
  return anywhere([&] { *count = state.devices; });
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return anywhere([&] { *device = ordinal; });
}
CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  return anywhere([&] { std::snprintf(name, size, "Stand-in"); });
}
CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  return anywhere([&] { *text = "it failed"; });
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  thread_local std::array<char, 32> text;
  std::snprintf(text.data(), text.size(), "ERROR_%d", static_cast<int>(error));
  return anywhere([&] { *name = text.data(); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = state.major; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = state.minor; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = state.most_shared_bytes; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ++state.retains;
  return anywhere([&] { *context = &contexts.at(device); });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return anywhere([&] { *context = current(); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ++state.pushes;
  return anywhere([&] { context_stack.at(++context_depth) = context; });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  ++state.pops;
  return in_context([&] { *context = context_stack.at(context_depth--); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) return CUDA_ERROR_INVALID_IMAGE;
  record_architecture(image);
  return outside_capture([&] { *module = reinterpret_cast<CUmodule>(current()); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* /*name*/) {
  return outside_capture([&] { *function = kept(new CUfunc_st{reinterpret_cast<CUcontext>(module)}); });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > state.most_shared_bytes)
    return CUDA_ERROR_INVALID_VALUE;
  return in_context([&] { function->shared_bytes = value; });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  if (function->context != current()) return CUDA_ERROR_INVALID_HANDLE;
  if (grid_x == 0 || grid_y * grid_z * block_y * block_z != 1 || extra != nullptr ||
      static_cast<int>(shared_bytes) > function->shared_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  state.launch = {current()->device, grid_x, block_x, shared_bytes, stream};
  for (std::size_t i = 0; state.argument_bytes.at(i) != 0; ++i) {
    std::memcpy(state.launch.arguments[i].data(), arguments[i], state.argument_bytes[i]);
  }
  return static_cast<CUresult>(state.launch_result);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  const CUresult result =
      cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                     config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream, arguments, extra);
  state.launch.starts_early = config->numAttrs == 1 &&
                              config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                              config->attrs->value.programmaticStreamSerializationAllowed == 1;
  return result;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  bool valid = reinterpret_cast<std::uintptr_t>(map) % 64 == 0 && reinterpret_cast<std::uintptr_t>(address) % 16 == 0 &&
               rank >= 1 && rank <= 4 && interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
               fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  for (cuuint32_t axis = 0; axis < rank; ++axis) {
    valid = valid && sizes[axis] >= 1 && box[axis] >= 1 && box[axis] <= 256 && steps[axis] == 1;
    if (axis > 0) valid = valid && strides[axis - 1] % 16 == 0 && strides[axis - 1] < (1ULL << 40U);
  }
  if (!valid) return CUDA_ERROR_INVALID_VALUE;
  StandInMap record{.address = address,
                    .rank = rank,
                    .swizzle_bytes = swizzle == CU_TENSOR_MAP_SWIZZLE_128B  ? 128U
                                     : swizzle == CU_TENSOR_MAP_SWIZZLE_64B ? 64U
                                     : swizzle == CU_TENSOR_MAP_SWIZZLE_32B ? 32U
                                                                            : 0U,
                    .is_bf16 = type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
                    .promotes_128_bytes = promotion == CU_TENSOR_MAP_L2_PROMOTION_L2_128B};
  for (cuuint32_t axis = 0; axis < rank; ++axis) {
    record.sizes.at(axis) = sizes[axis];
    record.box.at(axis) = box[axis];
    if (axis > 0) record.strides.at(axis - 1) = strides[axis - 1];
  }
  return in_context([&] { std::memcpy(map, &record, sizeof record); });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > (1U << 30U)) return CUDA_ERROR_OUT_OF_MEMORY;
  return outside_capture([&] {
    ++state.allocations;
    *address = reinterpret_cast<CUdeviceptr>(
        std::memset(kept(std::aligned_alloc(256, (bytes + 255) / 256 * 256)), 0xab, bytes));
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return outside_capture([&] {
    ++state.frees;
    std::free(host(address));
  });
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned word, std::size_t count, CUstream stream) {
  if (state.capturing && &stream_of(stream) == &legacy_stream) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  return in_context(
      [&] { std::fill_n(static_cast<unsigned*>(host(address)), stream_of(stream).capturing ? 0 : count, word); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream /*stream*/) {
  return in_context([&] { std::memcpy(host(to), from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream /*stream*/) {
  return in_context([&] { std::memcpy(to, host(from), bytes); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  return in_context([&] { *stream = reinterpret_cast<CUstream>(kept(new StandInStream)); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  if (stream_of(stream).capturing) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return outside_capture([&] { ++stream_of(stream).synchronizations; });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  if (stream_of(stream).capturing) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return in_context([&] { *id = stream_of(stream).id; });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return in_context(
      [&] { *status = stream_of(stream).capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE; });
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id) {
  *id = stream_of(stream).capture_id;
  return cuStreamIsCapturing(stream, status);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return anywhere([&] { std::swap(*mode, capture_mode); });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  ++state.events;
  return in_context([&] { *event = reinterpret_cast<CUevent>(&state); });
}

CUresult cuEventDestroy(CUevent /*event*/) {
  return in_context([] { --state.events; });
}
CUresult cuEventRecord(CUevent /*event*/, CUstream /*stream*/) {
  return in_context([] {});
}
CUresult cuEventSynchronize(CUevent /*event*/) {
  return outside_capture([] {});
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent /*start*/, CUevent /*end*/) {
  return in_context([&] { *milliseconds = 250; });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
#endif
