#pragma once

#include <cstddef>

#include "warpkiln/tensor.h"

namespace warpkiln::api {

/// Whether it is row-major, with no gaps.
bool is_dense(const Tensor& tensor);

/// A dense tensor with no data yet. Throws `ArgumentError` if a size is negative.
Tensor dense_view(DType dtype, std::span<const std::int64_t> shape);

/// What a dense tensor of this shape and type takes. Throws `ArgumentError` if that is 2^63 bytes or more.
std::size_t dense_bytes(const Tensor& tensor);

/// With leading axes of one element, as NumPy adds them.
Tensor with_rank(const Tensor& tensor, int rank);

/// Each axis whose elements are all one in memory is cut to that one.
Tensor without_repeats(Tensor tensor);

/// Both are on the host, with one shape and one type of whole bytes.
void copy_elements(const Tensor& from, const Tensor& to);

}  // namespace warpkiln::api
