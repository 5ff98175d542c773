#include <algorithm>
#include <memory>

#include "api/c/boundary.h"
#include "api/placement.h"
#include "api/strided_copy.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"

struct wk_buffer {  // NOLINT(readability-identifier-naming)
  warpkiln::runtime::Memory memory;
};

namespace warpkiln::api::c {
namespace {

void copy_between(const Operand& source, const Operand& destination, runtime::Stream stream) {
  const Tensor& from = source.tensor();
  const Tensor& to = destination.tensor();
  if (from.dtype != to.dtype) {
    fail<TypeError>("to must have the type of from, {}, but is {}", numeric::name(from.dtype), numeric::name(to.dtype));
  }
  require(same_shape(from, to), "to must have the shape of from, {}, but has {}", shape_text(from), shape_text(to));
  check_writable(destination);
  if (from.location == Location{} && to.location == Location{}) {
    check_apart(destination, source);
    return copy_elements(from, to);
  }
  const bool uploads = from.location == Location{};
  require(uploads || to.location == Location{}, "from or to must be in host memory, but they are in {} and {}",
          location_text(from.location), location_text(to.location));
  const Operand& on_gpu = uploads ? destination : source;
  require(is_dense(on_gpu.tensor()), "{} is on a GPU and so must be row-major with no gaps, but is not", on_gpu.name());
  runtime::Device& gpu = gpu_at(on_gpu.tensor().location);
  require(!gpu.is_capturing(stream), "a copy waits for its stream, and so cannot be captured in a graph");
  uploads ? upload(gpu, from, to.data, stream) : download(gpu, from.data, to, stream);
}

}  // namespace

extern "C" wk_status wk_allocate(const char* device, wk_tensor* tensor, wk_buffer** buffer) {
  return guarded([&] {
    *present("buffer", buffer) = nullptr;
    const Tensor wanted = tensor_from("tensor", tensor);
    const Tensor dense = dense_view(wanted.dtype, std::span(wanted.shape).first(wanted.rank));
    runtime::Device& place = runtime::device_named(present("device", device));
    const Location location = location_of(place);
    *buffer = new wk_buffer{place.allocate(dense_bytes(dense))};
    tensor->data = (*buffer)->memory.get();
    std::copy_n(dense.strides.begin(), dense.rank, tensor->strides);
    tensor->memory = code_of(location.memory);
    tensor->gpu = location.index;
  });
}

extern "C" void wk_free(wk_buffer* buffer) { delete buffer; }

extern "C" wk_status wk_copy(const wk_tensor* from, const wk_tensor* to, void* stream) {
  return guarded([&] { copy_between({"from", tensor_from("from", from)}, {"to", tensor_from("to", to)}, stream); });
}

}  // namespace warpkiln::api::c
