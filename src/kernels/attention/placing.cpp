// A block has one token, and a tile whose rows are heads.
#include "kernels/attention/placing.h"

#include <algorithm>
#include <limits>

#include "kernels/attention/pages.h"
#include "kernels/attention/schedule.h"
#include "kernels/attention/sequences.h"
#include "kernels/tensors.h"
#include "lang/early_start.h"
#include "numeric/fp8.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

constexpr int placed_heads = 8;

int placed_columns(const PlacingProblem& problem) { return std::min(tile_width(problem.dim), 64); }

class Placing {
 public:
  explicit Placing(const PlacingProblem& problem) : problem_(problem) {}

  void run() const {
    const int across = divide_up(problem_.dim, columns_);
    const Value down = (source_.size(2) - 1) / placed_heads + 1;
    const Value strip = lang::block_index() / across;
    const Value token = strip / down;
    const lang::Coordinates from{token / source_.size(1), token % source_.size(1), strip % down * placed_heads,
                                 lang::block_index() % across * columns_};

    SequenceTile found{.batch = from[0], .row = from[1]};
    if (problem_.starts) found = sequence_of_token({starts_, source_.size(1)}, from[1]);
    const Value position = position_of(found);

    Value tile = convert(load(source_, from, placed_heads, columns_), DType::f32);
    if (problem_.rotary) tile = rotated(tile, from, position);
    if (numeric::is_fp8(problem_.destination_dtype)) tile = careful_divide(tile, scale_of(found.batch, from[2]));

    if (!problem_.to_cache) return store(destination_, from, problem_.starts ? where(found.is_spare, 0.0, tile) : tile);
    lang::Coordinates row{problem_.starts ? where(found.is_spare, -1, found.batch) : found.batch, from[2], position};
    if (problem_.page_table) row = in_pages(page_table_, destination_.size(1), row);
    store(destination_, {row[0], row[2], row[1], from[3]}, tile);
  }

 private:
  [[nodiscard]] static lang::GlobalTensor argument_if(std::optional<DType> dtype, int rank) {
    return dtype ? array_argument(*dtype, rank) : lang::GlobalTensor();
  }

  /// -1 for one that no tensor has.
  [[nodiscard]] Value position_of(const SequenceTile& token) const {
    constexpr int most = std::numeric_limits<int>::max();
    Value position = problem_.position_of_each ? position_ : position_ + token.row;
    if (problem_.positions) {
      const Value given = element_of(positions_, {token.batch, token.row});
      position += where(given < 0, -lang::literal(std::int64_t{1} << 40, DType::i64), minimum(given, most));
    }
    return convert(where((position >= 0) & (position < most), position, -1), DType::i32);
  }

  [[nodiscard]] Value rotated(const Value& tile, const lang::Coordinates& from, const Value& position) const {
    const Value pairs = cos_.size(1);
    const Value column = from[3] + lang::column_numbers(columns_);
    const Value is_first = problem_.interleaved ? (column & 1) == 0 : column < pairs;
    const Value distance = problem_.interleaved ? 1 : pairs;
    const Value pair = problem_.interleaved ? column >> 1 : where(is_first, column, column - pairs);
    const auto angle = [&](const lang::GlobalTensor& table) {
      return convert(gather(table, {position, pair}), DType::f32);
    };
    const Value partner = gather(source_, {from[0], from[1], from[2] + lang::row_numbers(placed_heads),
                                           where(is_first, column + distance, column - distance)});
    const Value turn = convert(partner, DType::f32) * where(is_first, -angle(sin_), angle(sin_));
    return where(column < 2 * pairs, multiply_add(tile, angle(cos_), turn), tile);
  }

  [[nodiscard]] Value scale_of(const Value& batch, const Value& head) const {
    if (!problem_.scales) return scale_;
    return scale_ * convert(element_of(scales_, {batch, head + lang::row_numbers(placed_heads)}), DType::f32);
  }

  const PlacingProblem& problem_;
  int columns_ = placed_columns(problem_);
  // The arguments, in the order in which `placing_launch` passes them.
  lang::GlobalTensor source_ = heads_argument(problem_.source_dtype, problem_.dim, false);
  lang::GlobalTensor destination_ = heads_argument(problem_.destination_dtype, problem_.dim, false);
  Value position_ = lang::scalar_argument(DType::i64);
  Value scale_ = lang::scalar_argument(DType::f32);
  lang::GlobalTensor cos_ = argument_if(problem_.rotary, 2);
  lang::GlobalTensor sin_ = argument_if(problem_.rotary, 2);
  lang::GlobalTensor positions_ = argument_if(problem_.positions, 2);
  lang::GlobalTensor starts_ = argument_if(problem_.starts, 1);
  lang::GlobalTensor page_table_ = argument_if(problem_.page_table, 2);
  lang::GlobalTensor scales_ = argument_if(problem_.scales, 2);
};

}  // namespace

ir::Kernel placing_kernel(const PlacingProblem& problem) {
  return lang::build_kernel("place_tokens", {.warps = 1}, [&] {
    lang::start_early();  // In a step of decoding, its launch takes longer than its work.
    Placing(problem).run();
  });
}

Launch placing_launch(const PlacingProblem& problem, const PlacingOperands& operands) {
  const auto& sizes = operands.source.sizes;
  Launch launch(sizes[0] * sizes[1] * divide_up(sizes[2], placed_heads) *
                divide_up(problem.dim, placed_columns(problem)));
  ArgumentList& list = launch.arguments;
  list.add(operands.source);
  list.add(operands.destination);
  list.add(operands.position);
  list.add(operands.scale);
  if (problem.rotary) list.add(operands.cos);
  if (problem.rotary) list.add(operands.sin);
  if (problem.positions) list.add(operands.positions);
  if (problem.starts) list.add(operands.starts);
  if (problem.page_table) list.add(operands.page_table);
  if (problem.scales) list.add(operands.scales);
  return launch;
}

}  // namespace warpkiln::kernels
