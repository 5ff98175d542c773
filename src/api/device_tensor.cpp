#include "warpkiln/device_tensor.h"

#include <algorithm>

#include "api/placement.h"
#include "api/strided_copy.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln {
namespace {

void check_host_twin(const api::Operand& checked, const Tensor& own) {
  const Tensor& host = checked.tensor();
  require(host.location.memory == Memory::host, "{} must be in host memory, but is in {}", checked.name(),
          api::location_text(host.location));
  if (host.dtype != own.dtype) {
    fail<TypeError>("{} must be of type {}, but is {}", checked.name(), numeric::name(own.dtype),
                    numeric::name(host.dtype));
  }
  require(
      std::equal(host.shape.begin(), host.shape.begin() + host.rank, own.shape.begin(), own.shape.begin() + own.rank),
      "{} must have the shape {}, but has {}", checked.name(), api::shape_text(own), api::shape_text(host));
}

}  // namespace

DeviceTensor::DeviceTensor(std::string_view device, DType dtype, std::span<const std::int64_t> shape)
    : view_(api::dense_view(dtype, shape)) {
  if (numeric::bits(dtype) % 8 != 0) fail<TypeError>("dtype must be of whole bytes, but is {}", numeric::name(dtype));
  runtime::Device& place = runtime::device_named(device);
  require(!place.uses_host_memory(), "device must have memory of its own, but {} uses the host's", place.name());
  memory_ = place.allocate(api::dense_bytes(view_));
  view_.data = memory_.get();
  view_.location = api::location_of(place);
}

DeviceTensor::DeviceTensor(std::string_view device, DType dtype, std::initializer_list<std::int64_t> shape)
    : DeviceTensor(device, dtype, std::span(shape.begin(), shape.size())) {}

DeviceTensor DeviceTensor::copy_of(const Tensor& host, std::string_view device) {
  const api::Operand checked("the source", host);
  DeviceTensor made(device, host.dtype, std::span(host.shape).first(checked.tensor().rank));
  made.copy_from(host);
  return made;
}

void DeviceTensor::copy_from(const Tensor& host) const {
  check_host_twin(api::Operand("the source", host), view_);
  api::upload(api::gpu_at(view_.location), host, view_.data, nullptr);
}

void DeviceTensor::copy_to(const Tensor& host) const {
  const api::Operand checked("the destination", host);
  check_host_twin(checked, view_);
  api::check_writable(checked);
  api::download(api::gpu_at(view_.location), view_.data, host, nullptr);
}

}  // namespace warpkiln
