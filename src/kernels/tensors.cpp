#include "kernels/tensors.h"

#include <algorithm>
#include <utility>

#include "numeric/dtype.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

int alignment(DType dtype, bool aligned) { return aligned ? 16 / numeric::bytes(dtype) : 0; }

}  // namespace

lang::GlobalTensor array_argument(DType dtype, int rank, bool aligned) {
  return lang::tensor_argument(dtype, ir::Shape(rank, ir::any_size), alignment(dtype, aligned));
}

lang::GlobalTensor heads_argument(DType dtype, int dim, bool aligned) {
  return lang::tensor_argument(dtype, {ir::any_size, ir::any_size, ir::any_size, dim}, alignment(dtype, aligned));
}

ir::TensorArgument transposed(ir::TensorArgument tensor) {
  std::swap(tensor.sizes[2], tensor.sizes[3]);
  std::swap(tensor.strides[2], tensor.strides[3]);
  return tensor;
}

Value spread(const lang::GlobalTensor& tensor, int axis, const Value& index) {
  return minimum(index, tensor.size(axis) - 1);
}

Value element_of(const lang::GlobalTensor& tensor, const std::vector<Value>& indices) {
  if (std::ranges::any_of(indices, [](const Value& index) { return index.is_tile(); })) {
    std::vector<Value> within = indices;
    for (int axis = 0; axis < length(within); ++axis) within[axis] = spread(tensor, axis, within[axis]);
    return gather(tensor, within);
  }
  Value index = convert(Value(0), DType::i64);
  for (int axis = 0; axis < length(indices); ++axis)
    index += spread(tensor, axis, indices[axis]) * stride(tensor, axis);
  // A ragged batch of no sequences still has a job, for its spare tokens.
  Value element = convert(Value(0), tensor.dtype());
  if_then(tensor.size(0) > 0, [&] { element = read(tensor, index); });
  return element;
}

}  // namespace warpkiln::kernels
