#include "warpkiln/tensor.h"

#include <algorithm>
#include <cstddef>

#include "support/error.h"
#include "support/integers.h"

namespace warpkiln {

Tensor Tensor::dense(const void* data, DType dtype, std::span<const std::int64_t> shape, Location location) {
  require(shape.size() <= max_rank, "a tensor may have at most {} axes, but has {}", max_rank, shape.size());
  Tensor tensor{.data = const_cast<void*>(data), .dtype = dtype, .rank = length(shape), .location = location};
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = stride;
    require(!__builtin_mul_overflow(stride, std::max<std::int64_t>(shape[axis], 1), &stride),
            "a tensor must have fewer than 2^63 elements");
  }
  return tensor;
}

Tensor Tensor::dense(const void* data, DType dtype, std::initializer_list<std::int64_t> shape, Location location) {
  return dense(data, dtype, std::span(shape.begin(), shape.size()), location);
}

}  // namespace warpkiln
