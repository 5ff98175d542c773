#include "api/attention_shapes.h"

#include <algorithm>
#include <utility>

namespace warpkiln::api {

Tensor heads_first(const Tensor& tensor, const AttentionOptions& options) {
  Tensor view = is_ragged(options) ? with_rank(tensor, 4) : tensor;
  if (is_ragged(options) || options.layout == TensorLayout::bshd) {
    std::swap(view.shape[1], view.shape[2]);
    std::swap(view.strides[1], view.strides[2]);
  }
  return view;
}

Tensor with_rank(const Tensor& tensor, int rank) {
  Tensor view{.data = tensor.data, .dtype = tensor.dtype, .rank = rank, .location = tensor.location};
  const int added = rank - tensor.rank;
  std::fill_n(view.shape.begin(), added, 1);
  std::copy_n(tensor.shape.begin(), tensor.rank, view.shape.begin() + added);
  std::copy_n(tensor.strides.begin(), tensor.rank, view.strides.begin() + added);
  return view;
}

Tensor out_for(const Tensor& q, const Tensor& v, DType dtype) {
  auto shape = q.shape;
  shape[q.rank - 1] = v.shape[v.rank - 1];
  return Tensor::dense(nullptr, dtype, std::span(shape).first(q.rank), q.location);
}

Tensor lse_for(const Tensor& q, const AttentionOptions& options) {
  const Tensor view = heads_first(q, options);
  return Tensor::dense(nullptr, DType::f32, std::span(view.shape).first(3).subspan(is_ragged(options) ? 1 : 0),
                       q.location);
}

}  // namespace warpkiln::api
