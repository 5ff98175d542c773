#include "kernels/matmul/elementwise.h"

#include "kernels/matmul/jobs.h"

namespace warpkiln::kernels {

using lang::Value;

Value scale_and_shift(const MatmulArguments& with, Value sums, const Value& factor, const Value& expert,
                      const Value& output, const Value& token) {
  sums *= with.problem.x_scales ? convert(load(with.x_scales, {0, token}, 1, sums.columns()), DType::f32) : factor;
  if (with.problem.bias) sums += convert(load(with.bias, {expert, output, 0}, sums.rows(), 1), DType::f32);
  return sums;
}

void widen_x(const MatmulArguments& with) {
  constexpr int rows = widen_tile[0];
  constexpr int columns = widen_tile[1];
  const lang::Ring ring = lang::ring(3);
  const Value down = with.if_needed(pieces_of(with.x.size(0), rows));
  for_each_own_tile(down, pieces_of(with.x.size(1), columns), [&](const Value& row, const Value& column) {
    const std::vector<Value> at{row * rows, column * columns};
    store(with.wide_x, at, load(with.x, at, rows, columns, ring), lang::Route::staged);
  });
}

void merge_partials(const MatmulArguments& with) {
  constexpr int tokens = merge_tile[0];
  constexpr int outputs = merge_tile[1];
  const Value down = pieces_of(with.out.size(1), tokens);
  for_each_own_tile(down, pieces_of(with.out.size(2), outputs), [&](const Value& row, const Value& column) {
    const Value token = row * tokens;
    const Value output = column * outputs;
    Value sums = lang::full(outputs, tokens, 0);
    for (int split = 0; split < with.schedule.splits; ++split) {
      sums += load(with.partials, {split, output, token}, outputs, tokens);
    }
    const Value result = convert(scale_and_shift(with, sums, with.x_scale, 0, output, token), with.out.dtype());
    store(with.out, {0, token, output}, transpose(result));
  });
}

}  // namespace warpkiln::kernels
