// The part of cuda.h that is used, so that the build needs no CUDA.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "runtime/gpu_driver.h"

namespace warpkiln::runtime::cuda {

using gpu::Context;
using gpu::Function;
using gpu::Result;

enum class DeviceAttribute : unsigned { multiprocessors = 16, major = 75, minor = 76, most_shared_bytes = 97 };
enum class FunctionAttribute : unsigned { most_dynamic_shared_bytes = 8 };

/// A CUlaunchAttribute whose value is one int.
struct LaunchAttribute {
  enum class Id : unsigned { programmatic_stream_serialization = 6 };

  Id id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct Driver final : gpu::Driver {
  Result (*error_name)(Result, const char**){};
  Result (*error_string)(Result, const char**){};
  Result (*device_get)(int* device, int ordinal){};
  Result (*device_name)(char*, int length, int device){};
  Result (*device_attribute)(int*, DeviceAttribute, int device){};
  Result (*retain_primary_context)(Context*, int device){};
  Result (*current_context)(Context*){};
  Result (*push_context)(Context){};
  Result (*pop_context)(Context*){};
  Result (*set_function_attribute)(Function, FunctionAttribute, int value){};
  Result (*launch_with_attributes)(const LaunchConfig*, Function, void** arguments, void** extra){};
  Result (*encode_tensor_map)(void* map, unsigned type, std::uint32_t rank, void* address, const std::uint64_t* sizes,
                              const std::uint64_t* strides, const std::uint32_t* box, const std::uint32_t* steps,
                              unsigned interleave, unsigned swizzle, unsigned l2_promotion, unsigned fill){};
  Result (*stream_id)(Stream, std::uint64_t*){};

  int major_version = 0;

  Result open(Context* context, int device) const override { return retain_primary_context(context, device); }
  Result enter(Context context, Context* previous) const override;
  void leave(Context previous) const override { pop_context(&previous); }
  Result identify(Stream stream, std::uint64_t* id) const override { return stream_id(stream, id); }
  [[nodiscard]] std::string explain(Result result) const override;
};

/// Loaded and started at the first call. Throws `DeviceError` if it cannot be.
const Driver& driver();

}  // namespace warpkiln::runtime::cuda
