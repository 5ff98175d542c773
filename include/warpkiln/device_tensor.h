#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>

#include "warpkiln/tensor.h"

namespace warpkiln {

/// A dense tensor that stays on a GPU between calls. Copies of it share its memory, which goes with the last of them.
///
///   const DeviceTensor keys = DeviceTensor::copy_of(host_keys, "vulkan");
///   attention(queries.view(), keys.view(), values.view(), out.view());
///   out.copy_to(host_out);
class DeviceTensor {
 public:
  /// The contents are undefined. Throws `DeviceError` if the device is missing or has no room.
  DeviceTensor(std::string_view device, DType dtype, std::span<const std::int64_t> shape);
  DeviceTensor(std::string_view device, DType dtype, std::initializer_list<std::int64_t> shape);
  static DeviceTensor copy_of(const Tensor& host, std::string_view device);

  /// For any call. A caller may make views of its parts from it.
  [[nodiscard]] const Tensor& view() const { return view_; }

  /// `host` has the same shape and type, and any strides. Both follow the calls that were made with no `stream`, and
  /// have finished when they return.
  void copy_from(const Tensor& host) const;
  void copy_to(const Tensor& host) const;

 private:
  Tensor view_;
  std::shared_ptr<void> memory_;
};

}  // namespace warpkiln
