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

/// The scales of some outputs, four to a word. The last word of a row is filled up with the row's last scale.
Value words_at(const MatmulArguments& with, const Value& expert, const Value& output, const Value& first, int count) {
  const int rows = with.schedule.outputs;
  if (with.scales.dtype() == DType::i32) return load(with.scales, {expert, output, first}, rows, count);
  Value words = 0;
  for (int place = 0; place < scales_in_word; ++place) {
    const Value block =
        minimum((first + lang::column_numbers(count)) * scales_in_word + place, with.scales.size(2) - 1);
    words |= convert(gather(with.scales, {expert, output + lang::row_numbers(rows), block}), DType::i32) << 8 * place;
  }
  return words;
}

void survey_outputs(const MatmulArguments& with, const Value& expert, const Value& output,
                    const lang::Body& if_too_wide) {
  // Bytes are gathered one by one, so fewer at a time keep the code short.
  const int width = with.scales.dtype() == DType::i32 ? 64 : 32;
  const Value count = with.survey.size(1) - 1;
  Value greatest = lang::full(with.schedule.outputs, 8, 0, DType::i32);
  Value least = lang::full(with.schedule.outputs, 8, 255, DType::i32);
  for_range(0, pieces_of(count, width), [&](const Value& step) {
    const Value words = words_at(with, expert, output, step * width, width);
    store(with.survey, {expert, 1 + step * width, output}, transpose(words));
    const Value inside = lang::column_numbers(width) < count - step * width;
    for (int shift = 0; shift < 32; shift += 8) {
      greatest = maximum(greatest, reduce(words >> shift & 255, lang::Combine::maximum, 1, 8));
      least = minimum(least, reduce(where(inside, words, -1) >> shift & 255, lang::Combine::minimum, 1, 8));
    }
  });
  const Value reference = reference_of(greatest);
  store(with.survey, {expert, 0, output}, transpose(reference));
  if_any(is_too_wide(reference, relative_to(reference, least)), if_too_wide);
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

Value scale_and_shift(const MatmulArguments& with, Value sums, const Value& factor, const Value& expert,
                      const Value& output, const Value& token) {
  sums *= with.problem.x_scales ? convert(load(with.x_scales, {0, token}, 1, sums.columns()), DType::f32) : factor;
  if (with.problem.bias) sums += convert(load(with.bias, {expert, output, 0}, sums.rows(), 1), DType::f32);
  return sums;
}

void survey_scales(const MatmulArguments& with) {
  constexpr int found = 0;
  constexpr int retired = 1;
  const int rows = with.schedule.outputs;
  for_each_own_tile(with.scales.size(0), pieces_of(with.scales.size(1), rows),
                    [&](const Value& expert, const Value& band) {
                      survey_outputs(with, expert, band * rows, [&] { atomic_maximum(with.counters, found, 1); });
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
    for (int split = 0; split < with.schedule.splits; ++split) {
      sums += load(with.partials, {split, output, token}, outputs, tokens);
    }
    const Value result = convert(scale_and_shift(with, sums, with.x_scale, 0, output, token), with.out.dtype());
    store(with.out, {0, token, output}, transpose(result));
  });
}

}  // namespace warpkiln::kernels
