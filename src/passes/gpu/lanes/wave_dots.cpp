#include "passes/gpu/lanes/wave_dots.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "passes/gpu/lanes/dots.h"
#include "passes/gpu/lanes/registers.h"
#include "passes/gpu/lanes/shared_memory.h"
#include "support/integers.h"
#include "target/fragments.h"
#include "target/wave_fragments.h"

namespace warpkiln::passes::lanes {
namespace {

using namespace ir;
using layout::Layout;
using layout::Point;

constexpr int square = target::fragment_extent;

/// Gives a thread's part of the 16 x 16 elements that start at a point.
using Squares = std::function<Value(Point)>;

/// Of a shared tile, seen as [M or N, K].
Squares squares_in_shared(Lowering& lowering, SharedTile tile, Layout held) {
  const DType element = lowering.type(tile.buffer).element;
  const bool transposes = lowering.target.wave.transposed_reads && has_rows_of_8(*tile.layout, 0);
  // Then each lane points at 8 rows of one column, and trades them with its 7 neighbours.
  if (transposes) std::swap_ranges(held.registers.bases.begin(), held.registers.bases.end(), held.lanes.bases.begin());
  const int run = transposes ? 8 : shared_run(lowering, tile, held);
  return [=, &lowering, cursor = SharedCursor(tile, lowering.thread_point(held))](Point first) {
    Values parts;
    for (int at = 0; at < held.registers.size(); at += run) {
      const Index place = cursor.at({first[0], first[1] + held.registers.at(at)[1]});
      parts.push_back(lowering.value(transposes ? Opcode::load_transposed : Opcode::read, vector_type(element, run),
                                     {tile.buffer, place}));
    }
    return lowering.concatenate(parts);
  };
}

/// Each half of the warp adds the other's 8 columns to its own.
Value replicate(Lowering& lowering, Value halves) {
  const Type words = vector_type(DType::i32, 4);
  const Value own = lowering.value(Opcode::bitcast, words, {halves});
  const Value other = lowering.value(Opcode::exchange, words, {own}, {{"distance", square}});
  const Value whole =
      lowering.apply(Opcode::select, {lowering.splat(lowering.team.lane < square, 8),
                                      lowering.concatenate({own, other}), lowering.concatenate({other, own})});
  return lowering.value(Opcode::bitcast, vector_type(lowering.type(halves).element, square), {whole});
}

Squares squares_of_a(Lowering& lowering, Value a, const Layout& result) {
  const target::Target& target = lowering.target;
  if (lowering.source.type(a).kind == Kind::shared) {
    Layout held = target::wave_a_layout(target, {square, square}, 1);
    held.warps = result.warps;
    return squares_in_shared(lowering, lowering.shared_tiles.at(a), held);
  }
  const Layout& layout = lowering.layout_of(a);
  const int run = 1 << length(layout.registers.bases);
  return [&lowering, a, run, registers = registers_by_element(layout)](Point first) {
    const Value own = lowering.slice(lowering[a], registers.at(first), run);
    return lowering.target.wave.replicated && run < square ? replicate(lowering, own) : own;
  };
}

/// One instruction's operand. Past the end of the contraction it is zeros.
Value fragment_at(Lowering& lowering, const Squares& squares, Point first, int contraction) {
  Values parts;
  for (int k = first[1]; k < first[1] + lowering.target.wave.depth; k += square) {
    parts.push_back(k < contraction ? squares({first[0], k}) : lowering.constant(lowering.type(parts[0]), 0));
  }
  return lowering.concatenate(parts);
}

/// The fragments of a dot's `b`, slice after slice.
class FragmentStream {
 public:
  FragmentStream(Lowering& lowering, Value b, Values read)
      : lowering_(lowering),
        extents_(lowering.source.type(b).extents()),
        layout_(layout::transpose(*lowering.shared_tiles.at(b).layout)),
        read_(std::move(read)) {
    SharedTile view = lowering.shared_tiles.at(b);
    view.layout = &layout_;
    squares_ = squares_in_shared(lowering, view, target::wave_b_fragment(lowering.target));
  }

  [[nodiscard]] int in_slice() const { return extents_[1] / square; }
  [[nodiscard]] int slices() const { return divide_up(extents_[0], lowering_.target.wave.depth); }

  /// All the fragments so far, once the first `count` are read.
  const Values& read_up_to(int count) {
    for (int next = length(read_); next < std::min(count, slices() * in_slice()); ++next) {
      const Point first{next % in_slice() * square, next / in_slice() * lowering_.target.wave.depth};
      read_.push_back(fragment_at(lowering_, squares_, first, extents_[0]));
    }
    return read_;
  }

 private:
  Lowering& lowering_;
  Point extents_;
  Layout layout_;
  Values read_;
  Squares squares_;
};

}  // namespace

void WaveDots::preread(const Op& op) {
  FragmentStream b(lowering_, op.operands[0], {});
  first_slices_[op.operands[0]] = b.read_up_to(b.in_slice());
  lowering_.effect(Opcode::keep_order);
}

Value WaveDots::multiply(const Op& op) {
  Lowering& lowering = lowering_;
  const int contraction = lowering.source.type(op.operands[0]).shape[1];
  const Layout& layout = lowering.layout_of(op.result());
  const Squares a = squares_of_a(lowering, op.operands[0], layout);
  FragmentStream b(lowering, op.operands[1], std::exchange(first_slices_[op.operands[1]], {}));

  const int run = 1 << length(layout.registers.bases);
  const Value initial = initial_sums(lowering, op);
  Values sums;  // By strip of rows, then by column, as in the layout.
  for (int at = 0; at < layout.registers.size(); at += run) sums.push_back(lowering.slice(initial, at, run));
  const int strips = length(sums) / b.in_slice();

  const int ahead = lowering.source.attributes.count_or("read_ahead", 0);
  const bool by_slices = lowering.source.attributes.count_or("read_slices", 0) != 0;
  for (int slice = 0; slice < b.slices(); ++slice) {
    Values a_fragments;
    for (int strip = 0; strip < strips; ++strip) {
      const int row = layout.registers.at(strip * b.in_slice() * run)[0];
      a_fragments.push_back(fragment_at(lowering, a, {row, slice * lowering.target.wave.depth}, contraction));
    }
    for (int column = 0; column < b.in_slice(); ++column) {
      const int own = slice * b.in_slice() + column;
      const Value b_fragment = b.read_up_to(std::max(own + 1 + ahead, by_slices ? (slice + 2) * b.in_slice() : 0))[own];
      if (ahead > 0 || by_slices) lowering.effect(Opcode::keep_order);
      for (int strip = 0; strip < strips; ++strip) {
        Value& sum = sums[strip * b.in_slice() + column];
        sum = lowering.value(Opcode::wave_mma, lowering.type(sum), {b_fragment, a_fragments[strip], sum});
      }
    }
  }
  return lowering.concatenate(sums);
}

}  // namespace warpkiln::passes::lanes
