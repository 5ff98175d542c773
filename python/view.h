#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <cstdint>

#include "warpkiln/tensor.h"

namespace warpkiln::python {

inline std::int64_t integer_at(nanobind::handle tuple, Py_ssize_t index) {
  PyObject* item = PyTuple_GetItem(tuple.ptr(), index);
  const std::int64_t value = item == nullptr ? -1 : PyLong_AsLongLong(item);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nanobind::python_error();
  return value;
}

/// A view numbers all GPUs in one row: NVIDIA's from 0, and AMD's and Vulkan's from these.
inline constexpr int first_hip_gpu = 1 << 16;
inline constexpr int first_vulkan_gpu = 2 << 16;

inline Location location_of_gpu(int gpu) {
  if (gpu < 0) return {};
  if (gpu >= first_vulkan_gpu) return {Memory::vulkan, gpu - first_vulkan_gpu};
  return gpu < first_hip_gpu ? Location{Memory::cuda, gpu} : Location{Memory::hip, gpu - first_hip_gpu};
}

inline int gpu_of_location(Location location) {
  if (location.memory == Memory::host) return -1;
  if (location.memory == Memory::vulkan) return first_vulkan_gpu + location.index;
  return location.memory == Memory::hip ? first_hip_gpu + location.index : location.index;
}

/// A view is the tuple (address, dtype, shape, strides in elements, GPU or -1).
inline Tensor tensor_of(nanobind::handle view) {
  const auto items = nanobind::borrow<nanobind::tuple>(view);
  const auto gpu = static_cast<int>(integer_at(view, 4));
  const nanobind::object shape = items[2];
  const nanobind::object strides = items[3];
  Tensor tensor{.data = reinterpret_cast<void*>(integer_at(view, 0)),
                .dtype = static_cast<DType>(integer_at(view, 1)),
                .rank = static_cast<int>(nanobind::len(shape)),
                .location = location_of_gpu(gpu)};
  // A rank past the limit is kept, so that the call refuses it by name.
  for (int axis = 0; axis < std::min(tensor.rank, Tensor::max_rank); ++axis) {
    tensor.shape[axis] = integer_at(shape, axis);
    tensor.strides[axis] = integer_at(strides, axis);
  }
  return tensor;
}

inline IntegerOrTensor integer_or_tensor(nanobind::handle value) {
  return nanobind::isinstance<nanobind::tuple>(value) ? IntegerOrTensor(tensor_of(value))
                                                      : nanobind::cast<std::int64_t>(value);
}

inline RealOrTensor real_or_tensor(nanobind::handle value) {
  return nanobind::isinstance<nanobind::tuple>(value) ? RealOrTensor(tensor_of(value)) : nanobind::cast<double>(value);
}

}  // namespace warpkiln::python
