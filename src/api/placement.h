// Which device runs a call, and how tensors that it cannot reach get there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/device.h"
#include "warpkiln/tensor.h"

namespace warpkiln::api {

runtime::Device& gpu_at(Location location);

/// The device called `name`, or with no name the one where the data is. Data on a GPU is never moved, so naming another
/// device for it is an `ArgumentError`. In a warm-up for another machine's GPU, it is that one.
runtime::Device& device_for(Location data, std::string_view name);

/// Where the memory that `device` allocates lives.
Location location_of(const runtime::Device& device);

/// Whether `device` can use the tensor as it is. If not, a `StagedTensor` serves; where none can, this throws.
bool is_within_reach(const runtime::Device& device, std::string_view name, const Tensor& tensor);

inline ir::TensorArgument argument_of(const Tensor& tensor) { return {tensor.data, tensor.shape, tensor.strides}; }

/// The size of a workspace that has room for this much scratch memory at an aligned address.
std::int64_t workspace_for(std::int64_t scratch_bytes);
/// That address. If the workspace is too small, the complaint names `sizer` as the function to ask.
void* scratch_in(const Tensor& workspace, std::int64_t scratch_bytes, std::string_view sizer);

/// Between a host tensor of any strides and a dense one on a device. Both follow the work on the stream.
void upload(runtime::Device& device, const Tensor& host, void* dense, runtime::Stream stream);
void download(runtime::Device& device, const void* dense, const Tensor& host, runtime::Stream stream);

/// A dense twin of a host tensor, in a device's own memory.
class StagedTensor {
 public:
  StagedTensor(runtime::Device& device, const Tensor& host, runtime::Stream stream);

  [[nodiscard]] const Tensor& tensor() const { return twin_; }
  void copy_in() const;
  /// Follows the work on the stream. It leaves the gaps between the host's elements alone.
  void copy_out() const;

 private:
  runtime::Device* device_;
  runtime::Stream stream_;
  Tensor host_;
  Tensor twin_;
  runtime::Memory memory_;
};

/// The copies that one call needs. Tensors within the device's reach pass as they are.
class Stage {
 public:
  Stage(runtime::Device& device, runtime::Stream stream) : device_(&device), stream_(stream) {}

  /// Axes that repeat one element still do so, and take no room.
  Tensor input(const Tensor& tensor);
  /// Always a copy of the host tensor, with no gaps or repeats.
  Tensor dense_input(const Tensor& tensor);
  Tensor output(const Tensor& tensor);
  /// An output that keeps what is not written.
  Tensor updated(const Tensor& tensor);
  /// Waits for the work on the stream, and brings the outputs back. With no copies it does nothing.
  void finish() const;

 private:
  runtime::Device* device_;
  runtime::Stream stream_;
  std::vector<StagedTensor> inputs_;
  std::vector<StagedTensor> outputs_;
};

}  // namespace warpkiln::api
