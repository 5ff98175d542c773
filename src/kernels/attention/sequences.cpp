#include "kernels/attention/sequences.h"

#include <bit>
#include <cstdint>

#include "kernels/tensors.h"
#include "numeric/dtype.h"
#include "support/integers.h"

namespace warpkiln::kernels {

using lang::Value;

Value last_reached(Value high, const std::function<Value(const Value&)>& reached) {
  Value low = -1;
  const auto halve = [&] {
    const Value middle = high - (high - low) / 2;
    const Value holds = reached(middle);
    low = where(holds, middle, low);
    high = where(holds, high, middle - 1);
  };
  lang::while_loop([&] { return low < high; }, halve);
  return low;
}

Value Tokens::start(const Value& sequence, const Value& least) const {
  return convert(clamp(element_of(starts, {sequence}), least, count), DType::i32);
}

SequenceTile find_sequence(const Tokens& tiled, const Value& tile, int rows) {
  const Value last = tiled.starts.size(0) - 1;
  const Value low = last_reached(last, [&](const Value& at) { return tiled.start(at) / rows + at < tile; });
  SequenceTile found{.batch = maximum(low, 0)};
  const Value first = where(low < 0, 0, tiled.start(found.batch));
  found.row = (tile - first / rows - low - 1) * rows;
  found.end = where(low == last, tiled.count, tiled.start(low + 1, first));
  found.length = found.end - first;
  found.is_spare = (low < 0) | (low == last);
  return found;
}

SequenceTile find_sequence(const Tokens& tiled, const Tokens& other, const Value& tile, int rows) {
  SequenceTile found = find_sequence(tiled, tile, rows);
  found.other_start = other.start(found.batch);
  found.other_length = where(found.is_spare, 0, other.start(found.batch + 1, found.other_start) - found.other_start);
  return found;
}

std::int64_t tiles_in_head(const AttentionProblem& problem, const AttentionOperands& operands,
                           const ir::TensorArgument& tiled, int rows) {
  return problem.ragged() ? tiled.sizes[2] / rows + operands.q_starts.sizes[0] + 1 : divide_up(tiled.sizes[2], rows);
}

Value tiles_in_head(const ScoreArguments& arguments, const lang::GlobalTensor& tiled, int rows) {
  return arguments.problem.ragged() ? tiled.size(2) / rows + arguments.q_starts.size(0) + 1
                                    : (tiled.size(2) - 1) / rows + 1;
}

SequenceTile sequence_of_token(const Tokens& tokens, const Value& token) {
  const Value last = tokens.starts.size(0) - 1;
  const Value low = last_reached(last, [&](const Value& at) { return tokens.start(at) <= token; });
  const Value batch = maximum(low, 0);
  return {.batch = batch, .row = maximum(token - tokens.start(batch), 0), .is_spare = (low < 0) | (low == last)};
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
