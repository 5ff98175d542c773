#include "kernels/sequences.h"

#include <bit>
#include <cstdint>

#include "kernels/attention_arguments.h"
#include "numeric/dtype.h"

namespace warpkiln::kernels {

using lang::Value;

Value Tokens::start(const Value& sequence, const Value& least) const {
  return convert(clamp(element_of(starts, {sequence}), least, count), DType::i32);
}

SequenceTile find_sequence(const Tokens& tiled, const Tokens& other, const Value& tile, int rows) {
  const Value last = tiled.starts.size(0) - 1;
  Value low = -1;
  Value high = last;
  const auto halve = [&] {
    const Value middle = high - (high - low) / 2;
    const Value reached = tiled.start(middle) / rows + middle < tile;
    low = where(reached, middle, low);
    high = where(reached, high, middle - 1);
  };
  lang::while_loop([&] { return low < high; }, halve);

  SequenceTile found{.batch = maximum(low, 0)};
  const Value first = where(low < 0, 0, tiled.start(found.batch));
  found.row = (tile - first / rows - low - 1) * rows;
  found.end = where(low == last, tiled.count, tiled.start(low + 1, first));
  found.length = found.end - first;
  found.other_start = other.start(found.batch);
  found.other_length = other.start(low + 1, found.other_start) - found.other_start;
  return found;
}

ir::TensorArgument views_from_each_row(ir::TensorArgument tensor) {
  tensor.sizes[0] = tensor.sizes[2];
  tensor.strides[0] = tensor.strides[2];
  return tensor;
}

ir::TensorArgument views_up_to_each_row(ir::TensorArgument tensor, DType dtype) {
  const std::int64_t shift = (tensor.sizes[2] - 1) * tensor.strides[2] * numeric::bytes(dtype);
  tensor.data = std::bit_cast<void*>(std::bit_cast<std::intptr_t>(tensor.data) - shift);
  return views_from_each_row(tensor);
}

}  // namespace warpkiln::kernels
