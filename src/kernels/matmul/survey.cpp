#include "kernels/matmul/survey.h"

#include "kernels/matmul/folding.h"
#include "kernels/matmul/jobs.h"
#include "lang/early_start.h"
#include "numeric/dtype.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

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

void survey_scales(const MatmulArguments& with) {
  constexpr int found = 0;
  constexpr int retired = 1;
  constexpr int prefetched_bytes = 256;  // Of each row.
  const int rows = with.schedule.outputs;
  lang::prefetch(with.scales, {0, lang::block_index() * rows, 0}, rows,
                 prefetched_bytes / numeric::bytes(with.scales.dtype()));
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

}  // namespace warpkiln::kernels
