#include "passes/vulkan/slice_copy.h"

#include <algorithm>
#include <numeric>

#include "passes/gpu/lanes/global_memory.h"
#include "passes/queries.h"

namespace warpkiln::passes::subgroups {
namespace {

using namespace ir;

/// The largest divisor of `count` up to `most`.
int divisor_up_to(int count, int most) {
  while (count % most != 0) --most;
  return most;
}

/// In each round, each thread takes one piece.
class SliceCopy {
 public:
  SliceCopy(Lowering& lowering, const Operand& operand, Reader reader, const Shape& shape, Index first,
            const Staged& staged)
      : lowering_(lowering), operand_(operand), reader_(reader), shape_(shape), first_(first), staged_(staged) {}

  /// Several reads go out before the first is needed, so that they wait for memory together.
  void run() {
    const int rounds = divide_up(shape_[0] * across_, threads_);
    const int batch = lowering_.target.vulkan->is_software ? 1 : divisor_up_to(rounds, 8 * run_ / piece_);
    if (batch == rounds) return move(is_regular() ? regular_pieces() : numbered_pieces(lowering_.team.thread, rounds));
    lowering_.for_range(lowering_.integer(0), lowering_.integer(rounds / batch), {}, [&](Value trip, const Values&) {
      move(numbered_pieces(lowering_.index(trip) * (batch * threads_) + lowering_.team.thread, batch));
      return Values{};
    });
  }

 private:
  struct Piece {
    Index row, column;  ///< In the slice.
    Index is_real;
    lanes::Window::Element source;
  };

  [[nodiscard]] Index in_tile(int axis, Index in_slice) const {
    return axis == operand_.contracted_axis() ? in_slice + first_ : in_slice;
  }
  [[nodiscard]] lanes::Window::Element source_of(Index row, Index column) const {
    return window_.element(window_.row(in_tile(0, row)), in_tile(1, column));
  }
  [[nodiscard]] Index always() const { return lowering_.index(lowering_.integer(1, DType::boolean)); }

  std::vector<Piece> numbered_pieces(Index start, int rounds) const {
    const int all = shape_[0] * across_;
    std::vector<Piece> pieces;
    for (int round = 0; round < rounds; ++round) {
      const Index number = start + round * threads_;
      const Index row = number / across_, column = number % across_ * piece_;
      pieces.push_back({row, column, all % threads_ != 0 ? number < all : always(), source_of(row, column)});
    }
    return pieces;
  }

  /// Whether the threads can form a patch that tiles the slice.
  [[nodiscard]] bool is_regular() const {
    return run_ == piece_ && !has_finder(*operand_.load) && patch_across_ >= std::min(across_, 2) &&
           shape_[0] % patch_rows_ == 0;
  }

  /// Drivers make much of little here, so each piece gets just one step from the last. Its bound is plainly not
  /// negative, which lets one unsigned comparison check both ends.
  std::vector<Piece> regular_pieces() const {
    const Index row = lowering_.team.thread / patch_across_, column = lowering_.team.thread % patch_across_ * piece_;
    const Value tensor = window_.tensor();
    const int row_axis = length(lowering_.type(tensor).shape) - 2;
    const auto of_rows = [&](Opcode code, DType element) {
      return lowering_.index(lowering_.value(code, scalar_type(element), {tensor}, {{"axis", row_axis}}));
    };
    const Index first_row = in_tile(0, row) + window_.start(row_axis);
    const Value rows = lowering_.apply(Opcode::maximum, of_rows(Opcode::size, DType::i32), 0);
    const Index step = of_rows(Opcode::stride, DType::i64) * patch_rows_;

    std::vector<Piece> pieces;
    for (int right = 0; right < shape_[1]; right += patch_across_ * piece_) {
      auto [index, is_inside] =
          window_.element({window_.row(in_tile(0, row)).index, window_.plane().inside}, in_tile(1, column + right));
      const Value end = lowering_.apply(Opcode::select, {is_inside, rows, lowering_.integer(0)});
      for (int down = 0; down < shape_[0]; down += patch_rows_) {
        pieces.push_back({row + down, column + right, always(), {index, (first_row + down).within(end)}});
        index = index + step;
      }
    }
    return pieces;
  }

  void move(const std::vector<Piece>& pieces) {
    std::vector<Values> fetched;
    for (const Piece& piece : pieces) fetched.push_back(fetch(piece));
    for (int at = 0; at < length(pieces); ++at)
      lowering_.if_then(pieces[at].is_real, [&] { write(pieces[at], lowering_.concatenate(fetched[at])); });
  }

  Values fetch(const Piece& piece) {
    Values runs;
    for (int at = 0; at < piece_; at += run_) {
      const lanes::Window::Element source = at == 0 ? piece.source : source_of(piece.row, piece.column + at);
      runs.push_back(window_.read({source.index, source.inside & piece.is_real}, run_));
      lowering_.block().ops.back().attributes.set("fetch", 1);
    }
    return runs;
  }

  void write(const Piece& piece, Value vector) {
    for (const DType element : operand_.conversions) vector = lowering_.convert(vector, element);
    vector = lowering_.convert(vector, lowering_.type(staged_.buffer).element);
    const Index place = piece.row * staged_.stride + piece.column;
    if (reader_ == Reader::matrices) return lowering_.effect(Opcode::write, {staged_.buffer, place, vector});
    for (int at = 0; at < piece_; ++at)
      lowering_.effect(Opcode::write, {staged_.buffer, place + at, lowering_.element(vector, at)});
  }

  Lowering& lowering_;
  const Operand& operand_;
  Reader reader_;
  Shape shape_;
  Index first_;
  Staged staged_;
  lanes::Window window_{lowering_, *operand_.load};
  int piece_ = reader_ == Reader::matrices ? piece_elements : window_.run(std::gcd(shape_[1], piece_elements));
  int run_ = window_.run(piece_);
  int across_ = shape_[1] / piece_;
  int threads_ = lowering_.team.warps * lowering_.target.lanes;
  int patch_across_ = std::gcd(across_, threads_);
  int patch_rows_ = threads_ / patch_across_;
};

}  // namespace

void copy_slice(Lowering& lowering, const Operand& operand, Reader reader, const Shape& shape, Index first,
                const Staged& staged) {
  SliceCopy(lowering, operand, reader, shape, first, staged).run();
}

}  // namespace warpkiln::passes::subgroups
