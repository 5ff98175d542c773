#include "kernels/matmul/parts.h"

#include <functional>

namespace warpkiln::kernels {
namespace {

using lang::Value;

constexpr int widest_spread = ir::greatest_folded_scale - ir::least_folded_scale;
/// Above it, 6 times the scale is too large for f32.
constexpr int greatest_finite_scale = 252;

/// The blocks take the tiles of a grid by turns. `visit` gets each one's row and column in the grid.
void for_each_own_tile(const Value& down, const Value& across,
                       const std::function<void(const Value&, const Value&)>& visit) {
  const Value from_mine = maximum(down * across - lang::block_index(), 0);
  for_range(0, pieces_of(from_mine, lang::block_count()), [&](const Value& turn) {
    const Value tile = turn * lang::block_count() + lang::block_index();
    visit(tile / across, tile % across);
  });
}

}  // namespace

Value reference_of(const Value& scales) { return maximum(row_maxima(scales), widest_spread); }

Value is_too_wide(const Value& reference, const Value& relative) {
  return (reference > greatest_finite_scale) | (relative < ir::least_folded_scale);
}

Value relative_to(const Value& reference, const Value& scales) {
  return scales + (ir::greatest_folded_scale - reference);
}

Value unit_of(const Value& reference) { return exp2(convert(reference - ir::greatest_folded_scale, DType::f32)); }

Value scale_and_shift(const MatmulArguments& with, Value sums, const Value& expert, const Value& output,
                      const Value& token) {
  Value x_scale = with.x_scale;
  if (with.problem.x_scales) x_scale = convert(load(with.x_scales, {0, token}, 1, sums.columns()), DType::f32);
  sums *= x_scale;
  if (with.problem.bias) sums += convert(load(with.bias, {expert, output, 0}, sums.rows(), 1), DType::f32);
  return sums;
}

void survey_scales(const MatmulArguments& with) {
  constexpr int found = 0;
  constexpr int retired = 1;
  constexpr int rows = survey_tile[0];
  constexpr int columns = survey_tile[1];
  const Value blocks = with.scales.size(2);
  for_each_own_tile(
      with.scales.size(0), pieces_of(with.scales.size(1), rows), [&](const Value& expert, const Value& band) {
        Value greatest = lang::full(rows, 8, 0, DType::i32);
        Value least = lang::full(rows, 8, 255, DType::i32);
        for_range(0, pieces_of(blocks, columns), [&](const Value& step) {
          const Value scales =
              convert(load(with.scales, {expert, band * rows, step * columns}, rows, columns), DType::i32);
          const Value inside = lang::column_numbers(columns) < blocks - step * columns;
          greatest = maximum(greatest, reduce(scales, lang::Combine::maximum, 1, 8));
          least = minimum(least, reduce(where(inside, scales, 255), lang::Combine::minimum, 1, 8));
        });
        const Value reference = reference_of(greatest);
        if_any(is_too_wide(reference, relative_to(reference, least)), [&] { atomic_maximum(with.counters, found, 1); });
      });
  lang::sync();
  lang::once([&] {
    if_then(atomic_add(with.counters, retired, 1) == lang::block_count() - 1, [&] {
      write(with.verdict, 0, read(with.counters, found));
      write(with.counters, found, 0);
      write(with.counters, retired, 0);
    });
  });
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
    for_range(0, with.partials.size(0), [&](const Value& split) {
      sums += load(with.partials, {split, output, token}, outputs, tokens);
    });
    const Value result = convert(scale_and_shift(with, sums, 0, output, token), with.out.dtype());
    store(with.out, {0, token, output}, transpose(result));
  });
}

}  // namespace warpkiln::kernels
