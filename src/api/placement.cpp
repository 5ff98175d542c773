#include "api/placement.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <vector>

#include "api/strided_copy.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"
#include "runtime/rehearsal.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::api {
namespace {

Tensor dense_like(const Tensor& tensor, const void* data, Location location = {}) {
  return Tensor::dense(data, tensor.dtype, std::span(tensor.shape).first(tensor.rank), location);
}

runtime::Memory room_for_copy(runtime::Device& device, const Tensor& host, runtime::Stream stream) {
  // The driver would refuse too, but would spoil the capture in doing so.
  if (device.is_capturing(stream)) {
    fail<ArgumentError>(
        "a call that is captured in a graph must have all its tensors on {}, but one of type {} and shape {} is in "
        "host "
        "memory",
        device.name(), numeric::name(host.dtype), shape_text(host));
  }
  return device.allocate(dense_bytes(host));
}

}  // namespace

runtime::Device& gpu_at(Location location) {
  std::array<char, 24> name{};
  const std::string_view kind = kind_of_gpu(location.memory);
  char* digits = std::copy(kind.begin(), kind.end(), name.data());
  *digits++ = ':';
  const char* const end = std::to_chars(digits, name.data() + name.size(), location.index).ptr;
  return runtime::device_named(std::string_view(name.data(), end - name.data()));
}

runtime::Device& device_for(Location data, std::string_view name) {
  if (runtime::Device* understudy = runtime::current_understudy()) return *understudy;
  if (data.memory == Memory::host) return runtime::device_named(name.empty() ? "cpu" : name);
  runtime::Device& device = gpu_at(data);
  require(name.empty() || name == kind_of_gpu(data.memory) || name == device.name(),
          "device must be where the tensors are, {}, but is \"{}\"", device.name(), name);
  return device;
}

Location location_of(const runtime::Device& device) {
  if (device.uses_host_memory()) return {};
  const std::string& name = device.name();
  Location location{.memory = Memory::cuda, .index = std::stoi(name.substr(name.find(':') + 1))};
  for (const Memory memory : {Memory::hip, Memory::vulkan}) {
    if (name.starts_with(kind_of_gpu(memory))) location.memory = memory;
  }
  return location;
}

bool is_within_reach(const runtime::Device& device, std::string_view name, const Tensor& tensor) {
  const int element_bytes = numeric::bytes(tensor.dtype);
  const bool aligned = (reinterpret_cast<std::uintptr_t>(tensor.data) & (element_bytes - 1)) == 0;
  if (tensor.location.memory == Memory::host) return aligned && device.uses_host_memory();
  require(aligned, "{} is on a GPU and so must start at a multiple of its elements' {} bytes, but starts at {}", name,
          element_bytes, static_cast<const void*>(tensor.data));
  return true;
}

std::int64_t workspace_for(std::int64_t scratch_bytes) {
  return scratch_bytes == 0 ? 0 : scratch_bytes + alignment_bytes;
}

void* scratch_in(const Tensor& workspace, std::int64_t scratch_bytes, std::string_view sizer) {
  const auto bytes = static_cast<std::int64_t>(dense_bytes(workspace));
  require(bytes >= workspace_for(scratch_bytes), "workspace must have at least {} bytes, but has {}; size it with {}",
          workspace_for(scratch_bytes), bytes, sizer);
  return reinterpret_cast<void*>(round_up(reinterpret_cast<std::uintptr_t>(workspace.data), alignment_bytes));
}

void upload(runtime::Device& device, const Tensor& host, void* dense, runtime::Stream stream) {
  const std::size_t bytes = dense_bytes(host);
  if (bytes == 0) return;
  if (is_dense(host)) return device.copy_to_device(dense, host.data, bytes, stream);
  std::vector<std::byte> packed(bytes);
  copy_elements(host, dense_like(host, packed.data()));
  device.copy_to_device(dense, packed.data(), bytes, stream);
}

void download(runtime::Device& device, const void* dense, const Tensor& host, runtime::Stream stream) {
  const std::size_t bytes = dense_bytes(host);
  if (bytes == 0) return;
  if (is_dense(host)) return device.copy_to_host(host.data, dense, bytes, stream);
  std::vector<std::byte> packed(bytes);
  device.copy_to_host(packed.data(), dense, bytes, stream);
  copy_elements(dense_like(host, packed.data()), host);
}

StagedTensor::StagedTensor(runtime::Device& device, const Tensor& host, runtime::Stream stream)
    : device_(&device),
      stream_(stream),
      host_(host),
      twin_(dense_like(host, nullptr, location_of(device))),
      memory_(room_for_copy(device, host, stream)) {
  twin_.data = memory_.get();
}

void StagedTensor::copy_in() const { upload(*device_, host_, twin_.data, stream_); }

void StagedTensor::copy_out() const { download(*device_, twin_.data, host_, stream_); }

Tensor Stage::input(const Tensor& tensor) {
  if (is_within_reach(*device_, "an input", tensor)) return tensor;
  Tensor view = dense_input(without_repeats(tensor));
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] != tensor.shape[axis]) view.strides[axis] = 0;
  }
  view.shape = tensor.shape;
  return view;
}

Tensor Stage::dense_input(const Tensor& tensor) {
  const StagedTensor& staged = inputs_.emplace_back(*device_, tensor, stream_);
  staged.copy_in();
  return staged.tensor();
}

Tensor Stage::output(const Tensor& tensor) {
  if (is_within_reach(*device_, "an output", tensor)) return tensor;
  return outputs_.emplace_back(*device_, tensor, stream_).tensor();
}

Tensor Stage::updated(const Tensor& tensor) {
  if (is_within_reach(*device_, "an output", tensor)) return tensor;
  const StagedTensor& staged = outputs_.emplace_back(*device_, tensor, stream_);
  staged.copy_in();
  return staged.tensor();
}

void Stage::finish() const {
  if (inputs_.empty() && outputs_.empty()) return;
  device_->synchronize(stream_);
  for (const StagedTensor& staged : outputs_) staged.copy_out();
}

}  // namespace warpkiln::api
