#include "api/c/boundary.h"

#include <algorithm>
#include <array>
#include <exception>
#include <new>

namespace warpkiln::api::c {
namespace {

/// In the order of their codes, from WK_F32 and from WK_HOST.
constexpr std::array dtypes{DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2,   DType::e8m0,
                            DType::f64, DType::u8,  DType::i32,  DType::i64,  DType::boolean};
constexpr std::array memories{Memory::host, Memory::cuda, Memory::hip, Memory::vulkan};

/// Of the first version, which no later one may refuse.
constexpr std::size_t least_tensor_bytes = offsetof(wk_tensor, gpu) + sizeof(wk_tensor::gpu);

/// A fixed room, so that a lack of memory can be reported too. Only a compiler's log is ever cut.
thread_local std::array<char, 4096> last_error;

wk_status keep_error(wk_status status, std::string_view message) {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

}  // namespace

wk_status status_of_exception() {
  try {
    throw;
  } catch (const TypeError& error) {
    return keep_error(WK_TYPE_ERROR, error.what());
  } catch (const ArgumentError& error) {
    return keep_error(WK_ARGUMENT_ERROR, error.what());
  } catch (const DeviceError& error) {
    return keep_error(WK_DEVICE_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return keep_error(WK_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return keep_error(WK_INTERNAL_ERROR, error.what());
  } catch (...) {
    // A cancelled thread unwinds with something that is no C++ exception, and stopping it would end the process.
    if (std::current_exception() == nullptr) throw;
    return keep_error(WK_INTERNAL_ERROR, "an exception of an unknown type");
  }
}

std::size_t checked_size(std::string_view name, const void* given, std::size_t least_bytes) {
  constexpr std::size_t most_bytes = 4096;
  const std::size_t bytes = *static_cast<const std::size_t*>(present(name, given));
  require(bytes >= least_bytes && bytes <= most_bytes && bytes % sizeof bytes == 0,
          "the size field of {} must be the sizeof its struct, but is {}", name, bytes);
  return bytes;
}

void read_sized(std::string_view name, const void* given, std::size_t least_bytes, void* own, std::size_t own_bytes) {
  const std::string_view bytes(static_cast<const char*>(given), checked_size(name, given, least_bytes));
  const std::size_t unknown = bytes.find_first_not_of('\0', own_bytes);
  require(unknown == std::string_view::npos,
          "{} sets a field at byte {}, but warpkiln {} knows only the first {}; it needs a later library", name,
          unknown, wk_version(), own_bytes);
  bytes.copy(static_cast<char*>(own), own_bytes);
}

Tensor tensor_from(std::string_view name, const wk_tensor* given) {
  wk_tensor own{};
  read_sized(name, given, least_tensor_bytes, &own, sizeof own);
  if (own.dtype < WK_F32 || own.dtype > WK_BOOL) {
    fail<TypeError>("the dtype of {} must be from WK_F32 to WK_BOOL, but is {}", name, own.dtype);
  }
  require(own.rank >= 0 && own.rank <= Tensor::max_rank, "the rank of {} must be from 0 to {}, but is {}", name,
          Tensor::max_rank, own.rank);
  require(own.memory >= WK_HOST && own.memory <= WK_VULKAN,
          "the memory of {} must be WK_HOST, WK_CUDA, WK_HIP or WK_VULKAN, but is {}", name, own.memory);
  require(own.memory != WK_HOST || own.gpu == 0, "{} is in WK_HOST memory and so must have the gpu 0, but has {}", name,
          own.gpu);
  require(own.gpu >= 0, "the gpu of {} must be 0 or more, but is {}", name, own.gpu);
  Tensor tensor{.data = own.data,
                .dtype = dtypes[own.dtype - WK_F32],
                .rank = own.rank,
                .location = {memories[own.memory], own.gpu}};
  std::copy_n(own.shape, own.rank, tensor.shape.begin());
  std::copy_n(own.strides, own.rank, tensor.strides.begin());
  return tensor;
}

std::optional<Tensor> optional_tensor(std::string_view name, const wk_tensor* given) {
  return given == nullptr ? std::nullopt : std::optional(tensor_from(name, given));
}

wk_memory code_of(Memory memory) {
  return static_cast<wk_memory>(std::find(memories.begin(), memories.end(), memory) - memories.begin());
}

TensorLayout layout_from(wk_layout layout) {
  require(layout == WK_BSHD || layout == WK_BHSD, "layout must be WK_BSHD or WK_BHSD, but is {}", layout);
  return layout == WK_BHSD ? TensorLayout::bhsd : TensorLayout::bshd;
}

}  // namespace warpkiln::api::c

const char* wk_last_error() { return warpkiln::api::c::last_error.data(); }
