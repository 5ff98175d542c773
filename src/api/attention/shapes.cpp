#include "api/attention/shapes.h"

#include <utility>

#include "api/strided_copy.h"

namespace warpkiln::api {

std::string_view axes_text(bool ragged, TensorLayout layout) {
  if (ragged) return "[tokens, heads, dim]";
  return layout == TensorLayout::bshd ? "[batch, length, heads, dim]" : "[batch, heads, length, dim]";
}

Tensor heads_first(const Tensor& tensor, TensorLayout layout) {
  Tensor view = tensor.rank == 3 ? with_rank(tensor, 4) : tensor;
  if (tensor.rank == 3 || layout == TensorLayout::bshd) {
    std::swap(view.shape[1], view.shape[2]);
    std::swap(view.strides[1], view.strides[2]);
  }
  return view;
}

Tensor out_for(const Tensor& q, const Tensor& v, DType dtype) {
  auto shape = q.shape;
  shape[q.rank - 1] = v.shape[v.rank - 1];
  return Tensor::dense(nullptr, dtype, std::span(shape).first(q.rank), q.location);
}

Tensor lse_for(const Tensor& q, TensorLayout layout) {
  const Tensor view = heads_first(q, layout);
  return Tensor::dense(nullptr, DType::f32, std::span(view.shape).first(3).subspan(q.rank == 3 ? 1 : 0), q.location);
}

}  // namespace warpkiln::api
