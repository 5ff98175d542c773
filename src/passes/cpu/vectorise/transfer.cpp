#include "passes/cpu/vectorise/transfer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "passes/finder.h"
#include "passes/queries.h"
#include "support/integers.h"

namespace warpkiln::passes::cpu {
namespace {

using ir::Opcode;
using ir::Value;
using ir::Values;

/// Transposes a square of vectors. Interleaving the first half with the second turns the bits of (row, column) one
/// place to the left, so after as many rounds as a row number has bits the two have changed places.
Values transpose_square(Loops& loops, Values rows) {
  const int lanes = loops.lanes();
  for (int round = 1; round < lanes; round *= 2) {
    Values next;
    for (int row = 0; row < lanes; ++row) {
      next.push_back(loops.pick({rows[row / 2], rows[(row + lanes) / 2]},
                                [&](int lane) { return (row % 2 * lanes + lane) / 2 + lane % 2 * lanes; }));
    }
    rows = std::move(next);
  }
  return rows;
}

}  // namespace

Values Window::inputs(const Loops& loops, const ir::Op& op) {
  Values found(op.operands.begin() + 1, op.operands.begin() + 1 + length(loops.type(op.operands[0]).shape));
  if (has_finder(op)) std::ranges::copy(used_from_outside(op.regions[0]), std::back_inserter(found));
  return found;
}

Window::Window(Loops& loops, const ir::Op& op, const Values& values, const ir::Type& tile)
    : loops_(&loops),
      tensor_(op.operands[0]),
      starts_(values.begin(), values.begin() + length(loops.type(tensor_).shape)),
      extents_(tile.shape),
      run_(loops.lanes()) {
  // Bytes are held as they are, so they can fill a whole register.
  if (tile.element == DType::u8 && tile.shape[1] % loops.target().vector_bytes == 0) run_ = loops.target().vector_bytes;
  const int row_axis = length(starts_) - 2;
  rows_ = inside(row_axis, starts_[row_axis], extents_[0]);
  columns_ = inside(row_axis + 1, starts_.back(), extents_[1]);
  for (int axis = 0; axis < length(starts_); ++axis) {
    const Index stride = property(Opcode::stride, axis);
    origin_ = origin_ + Index(loops, starts_[axis]) * stride;
    if (axis < row_axis) {
      const Range one = inside(axis, starts_[axis], 1);
      rows_.end = rows_.end * (one.end - one.begin);
    }
    row_stride_ = std::exchange(column_stride_, stride);
  }
  if (has_finder(op)) {
    finder_ = op.regions.data();
    rows_ = {0, extents_[0]};
    const Values originals = inputs(loops, op);
    for (int at = length(starts_); at < length(values); ++at) stand_ins_[originals[at]] = values[at];
  }
  vectors_ = or_zero(compare(Opcode::equal, columns_.begin, 0), apply(Opcode::divide, columns_.end, run_));
  if (loops.type(tensor_).alignment != 0) {
    column_stride_ = 1;
  } else {
    vectors_ = or_zero(compare(Opcode::equal, column_stride_, 1), vectors_);
  }
}

Index Window::property(Opcode code, int axis) const {
  const ir::Type type = ir::scalar_type(code == Opcode::size ? DType::i32 : DType::i64);
  return {*loops_, loops_->value(code, type, {tensor_}, {{"axis", std::int64_t{axis}}})};
}

Window::Range Window::inside(int axis, Value start, int extent) const {
  const Index first(*loops_, start);
  const auto clamp = [&](const Index& at) { return apply(Opcode::maximum, apply(Opcode::minimum, at, extent), 0); };
  return {clamp(Index(0) - first), clamp(property(Opcode::size, axis) - first)};
}

Value Window::compare(Opcode code, const Index& left, const Index& right) const {
  return loops_->apply(code, {left.value(*loops_), right.value(*loops_)});
}

Index Window::apply(Opcode code, const Index& left, const Index& right) const {
  return {*loops_, compare(code, left, right)};
}

Index Window::or_zero(Value condition, const Index& index) const {
  return {*loops_, loops_->apply(Opcode::select, {condition, index.value(*loops_), loops_->integer(0, DType::i64)})};
}

Value Window::read(Value memory, const Index& index, bool vector) const {
  if (!vector) return loops_->read_scalar(memory, index);
  return loops_->value(Opcode::read, ir::vector_type(loops_->type(memory).element, run_),
                       {memory, index.value(*loops_)});
}

void Window::for_each_row(const Range& rows, const std::function<void(const Index&, const Index&)>& visit) const {
  loops_->between(rows.begin, rows.end, [&](const Index& row) {
    if (finder_ == nullptr) return visit(row, origin_ + row * row_stride_);
    Values named(starts_.begin(), starts_.end() - 1);
    named.back() = loops_->apply(Opcode::add, {named.back(), row.value(*loops_, DType::i32)});
    const Values found =
        find_row(*loops_, loops_->kernel(), *finder_, named, [&](Value old) { return stand_ins_.at(old); });
    Index in_tensor = Index(*loops_, starts_.back()) * column_stride_;
    Index count = 1;
    for (int axis = 0; axis < length(found); ++axis) {
      const Range one = inside(axis, found[axis], 1);
      count = count * (one.end - one.begin);
      // A coordinate outside the tensor could overflow.
      in_tensor = in_tensor + count * Index(*loops_, found[axis]) * property(Opcode::stride, axis);
    }
    loops_->if_then(compare(Opcode::not_equal, count, 0), [&] { visit(row, in_tensor); });
  });
}

void Window::for_each_piece(const StoredTile& tile,
                            const std::function<void(const Index&, const Index&, bool)>& move) const {
  const Index first_scalar = apply(Opcode::maximum, columns_.begin, vectors_ * run_);
  for_each_row(rows_, [&](const Index& row, const Index& in_tensor) {
    const Index in_tile = tile.at(row, 0);
    if (tile.columns >= run_) {
      loops_->between(0, vectors_, [&](const Index& step) {
        const Index column = step * run_;
        move(in_tensor + column, in_tile + column, true);
      });
    }
    loops_->between(first_scalar, columns_.end, [&](const Index& column) {
      const Index element = in_tensor + column * column_stride_;
      move(element, in_tile + column, false);
    });
  });
}

void Window::load(const StoredTile& tile) const {
  // Past the end of a row too: stale bits there could be subnormal numbers, which are slow to compute with.
  const Index height = finder_ == nullptr ? rows_.end - rows_.begin : 0;
  const Index loaded = height * (columns_.end - columns_.begin);
  loops_->if_then(compare(Opcode::not_equal, loaded, std::int64_t{tile.rows} * round_up(tile.columns, loops_->lanes())),
                  [&] { loops_->fill_with_zeros(tile); });
  for_each_piece(tile, [&](const Index& in_tensor, const Index& in_tile, bool vector) {
    const Value data = read(tensor_, in_tensor, vector);
    loops_->write(tile.buffer, in_tile, loops_->convert(data, loops_->type(tile.buffer).element));
  });
}

void Window::store(const StoredTile& tile) const {
  for_each_piece(tile, [&](const Index& in_tensor, const Index& in_tile, bool vector) {
    const Value data = read(tile.buffer, in_tile, vector);
    loops_->write(tensor_, in_tensor, loops_->convert(data, loops_->type(tensor_).element));
  });
}

void Window::prefetch(const Index& step, int steps) const {
  constexpr int cache_line_bits = 512;
  const int line = cache_line_bits / numeric::bits(loops_->type(tensor_).element);
  const int share = divide_up(extents_[0], steps);
  const Index first = step * share;
  for_each_row({first, apply(Opcode::minimum, first + share, rows_.end)}, [&](const Index&, const Index& start) {
    // The last element has a line of its own if the row starts partway through one.
    for (int column = 0; column < extents_[1] + line; column += line) {
      loops_->effect(Opcode::prefetch, {tensor_, (start + std::min(column, extents_[1] - 1)).value(*loops_)});
    }
  });
}

void transpose(Loops& loops, const StoredTile& source, const StoredTile& result) {
  const int lanes = loops.lanes();
  if (result.columns % lanes != 0) loops.fill_with_zeros(result);
  const int square_rows = source.rows / lanes * lanes;
  const int square_columns = square_rows == 0 ? 0 : source.columns / lanes * lanes;
  loops.repeat(square_columns / lanes, [&](const Index& across) {
    loops.repeat(square_rows / lanes, [&](const Index& down) {
      const Index top = down * lanes;
      const Index left = across * lanes;
      const Index from = source.at(top, left);
      const Index to = result.at(left, top);
      Values rows;
      for (int row = 0; row < lanes; ++row) rows.push_back(loops.read_vector(source.buffer, from + source.at(row, 0)));
      rows = transpose_square(loops, rows);
      for (int row = 0; row < lanes; ++row) loops.write(result.buffer, to + result.at(row, 0), rows[row]);
    });
  });

  const auto move_scalars = [&](int top, int left, int right) {
    if (left == right) return;
    loops.repeat(source.rows - top, [&](const Index& row) {
      loops.repeat(right - left, [&](const Index& column) {
        const Value element = loops.read_scalar(source.buffer, source.at(row + top, column + left));
        loops.write(result.buffer, result.at(column + left, row + top), element);
      });
    });
  };
  move_scalars(square_rows, 0, square_columns);
  move_scalars(0, square_columns, source.columns);
}

}  // namespace warpkiln::passes::cpu
