#include "runtime/cuda_executable.h"

#include <array>
#include <cstring>

#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::runtime::cuda {
namespace {

constexpr unsigned no_interleave = 0;
constexpr unsigned promote_128_bytes = 2;
constexpr unsigned fill_with_zeros = 0;
constexpr LaunchAttribute early_start{LaunchAttribute::Id::programmatic_stream_serialization, {1}};

/// A CUtensorMapDataType. Other types are only moved, as integers of their size.
unsigned map_type(DType element) {
  switch (element) {
    case DType::i32: return 3;
    case DType::i64: return 5;
    case DType::f16: return 6;
    case DType::f32: return 7;
    case DType::f64: return 8;
    case DType::bf16: return 9;
    default: return 0;
  }
}

/// A CUtensorMapSwizzle.
unsigned map_swizzle(int bytes) { return bytes == 128 ? 3 : static_cast<unsigned>(bytes / 32); }

void encode_tensor_map(const Driver& driver, const Signature::TensorMap& wanted, const Signature::Parameter& parameter,
                       const ir::TensorArgument& tensor, void* map) {
  const int rank = parameter.rank;
  const std::int64_t element_bytes = numeric::bytes(parameter.element);
  // The driver lists the axes innermost first, and leaves out the innermost stride.
  std::array<std::uint64_t, ir::max_rank> sizes{};
  std::array<std::uint64_t, ir::max_rank> strides{};
  for (int place = 0; place < rank; ++place) {
    const int axis = rank - 1 - place;
    if (tensor.sizes[axis] == 0) {
      // The driver cannot encode an empty tensor, and a kernel has nothing to move in one.
      std::memset(map, 0, PackedArguments::tensor_map_bytes);
      return;
    }
    sizes[place] = tensor.sizes[axis];
    // The stride of an axis of one element is never used, so callers give any; the driver still checks it.
    strides[place] = tensor.sizes[axis] == 1 ? round_up(tensor.sizes[rank - 1] * element_bytes, 16)
                                             : tensor.strides[axis] * element_bytes;
  }
  const std::array<std::uint32_t, ir::max_rank> box{static_cast<std::uint32_t>(wanted.columns),
                                                    static_cast<std::uint32_t>(wanted.rows), 1, 1, 1};
  constexpr std::array<std::uint32_t, ir::max_rank> steps{1, 1, 1, 1, 1};
  const Result result = driver.encode_tensor_map(map, map_type(parameter.element), rank, tensor.data, sizes.data(),
                                                 &strides[1], box.data(), steps.data(), no_interleave,
                                                 map_swizzle(wanted.swizzle_bytes), promote_128_bytes, fill_with_zeros);
  if (result == 0) return;
  std::string axes;
  for (int axis = 0; axis < rank; ++axis) axes += fmt::format(" {}:{}", tensor.sizes[axis], tensor.strides[axis]);
  driver.report(result,
                fmt::format("map argument {} at {} (size:stride{}) in boxes of {} x {} with a swizzle of {}",
                            wanted.parameter, tensor.data, axes, wanted.rows, wanted.columns, wanted.swizzle_bytes));
}

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(const gpu::Gpu& gpu, const Program& program, const std::string& name)
      : gpu_(gpu), signature_(program.signature), function_(gpu::load_function(gpu, program.binary, name)) {
    const gpu::ContextScope scope(gpu_);
    const gpu::OutsideCapture outside(driver_);
    driver_.check(driver_.set_function_attribute(function_, FunctionAttribute::most_dynamic_shared_bytes,
                                                 signature_.shared_bytes),
                  fmt::format("give the kernel {} its {} bytes of shared memory", name, signature_.shared_bytes));
  }

  void launch(int blocks, std::span<const ir::Argument> arguments, Stream stream) const override {
    if (blocks <= 0) return;
    PackedArguments packed(signature_, arguments);
    const gpu::ContextScope scope(gpu_);
    for (int i = 0; i < signature_.tensor_map_count; ++i) {
      const Signature::TensorMap& map = signature_.tensor_maps[i];
      encode_tensor_map(driver_, map, signature_.parameters[map.parameter],
                        std::get<ir::TensorArgument>(arguments[map.parameter]), packed.tensor_map(i));
    }
    driver_.check(start(blocks, stream, packed.pointers()), "launch the kernel");
  }

 private:
  Result start(unsigned blocks, Stream stream, void** arguments) const {
    const unsigned threads = signature_.threads;
    const unsigned shared_bytes = signature_.shared_bytes;
    if (signature_.starts_early == 0) {
      return driver_.launch(function_, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, arguments, nullptr);
    }
    const LaunchConfig config{{blocks, 1, 1}, {threads, 1, 1}, shared_bytes, stream, &early_start, 1};
    return driver_.launch_with_attributes(&config, function_, arguments, nullptr);
  }

  const Driver& driver_ = cuda::driver();
  gpu::Gpu gpu_;
  Signature signature_;
  Function function_;
};

}  // namespace

std::unique_ptr<const Executable> load_executable(const gpu::Gpu& gpu, const Program& program,
                                                  const std::string& name) {
  return std::make_unique<CudaExecutable>(gpu, program, name);
}

}  // namespace warpkiln::runtime::cuda
