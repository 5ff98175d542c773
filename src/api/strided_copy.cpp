#include "api/strided_copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "api/tensor_checks.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

void copy_from_axis(const Tensor& from, const Tensor& to, int axis, const std::byte* source, std::byte* destination) {
  const std::int64_t element_bytes = numeric::bytes(from.dtype);
  if (axis == from.rank) {
    std::memcpy(destination, source, element_bytes);
  } else if (axis == from.rank - 1 && from.strides[axis] == 1 && to.strides[axis] == 1) {
    std::memcpy(destination, source, from.shape[axis] * element_bytes);
  } else {
    for (std::int64_t index = 0; index < from.shape[axis]; ++index) {
      copy_from_axis(from, to, axis + 1, source + index * from.strides[axis] * element_bytes,
                     destination + index * to.strides[axis] * element_bytes);
    }
  }
}

}  // namespace

bool is_dense(const Tensor& tensor) {
  if (is_empty(tensor)) return true;
  std::int64_t stride = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.shape[axis];
  }
  return true;
}

Tensor dense_view(DType dtype, std::span<const std::int64_t> shape) {
  const Tensor view = Tensor::dense(nullptr, dtype, shape);
  require(std::all_of(shape.begin(), shape.end(), [](std::int64_t size) { return size >= 0; }),
          "shape must have no negative size, but is {}", shape_text(view));
  return view;
}

std::size_t dense_bytes(const Tensor& tensor) {
  if (is_empty(tensor)) return 0;
  std::int64_t bytes = numeric::bytes(tensor.dtype);
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (__builtin_mul_overflow(bytes, tensor.shape[axis], &bytes)) {
      fail<ArgumentError>("a tensor must take less than 2^63 bytes, but has the shape {}", shape_text(tensor));
    }
  }
  return bytes;
}

Tensor with_rank(const Tensor& tensor, int rank) {
  Tensor view{.data = tensor.data, .dtype = tensor.dtype, .rank = rank, .location = tensor.location};
  const int added = rank - tensor.rank;
  std::fill_n(view.shape.begin(), added, 1);
  std::copy_n(tensor.shape.begin(), tensor.rank, view.shape.begin() + added);
  std::copy_n(tensor.strides.begin(), tensor.rank, view.strides.begin() + added);
  return view;
}

Tensor without_repeats(Tensor tensor) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.strides[axis] == 0 && tensor.shape[axis] > 1) tensor.shape[axis] = 1;
  }
  return tensor;
}

void copy_elements(const Tensor& from, const Tensor& to) {
  if (is_empty(from)) return;
  copy_from_axis(from, to, 0, static_cast<const std::byte*>(from.data), static_cast<std::byte*>(to.data));
}

}  // namespace warpkiln::api
