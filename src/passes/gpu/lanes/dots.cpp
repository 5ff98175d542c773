#include "passes/gpu/lanes/dots.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "passes/gpu/lanes/registers.h"
#include "passes/gpu/lanes/shared_memory.h"
#include "support/integers.h"
#include "target/fragments.h"

namespace warpkiln::passes::lanes {
namespace {

using namespace ir;
using layout::Layout;
using layout::Point;

constexpr int step = target::fragment_extent;

/// Finds the fragments of a tile in registers: 16 rows by a multiple of 8 columns, in the instructions' order.
class Fragments {
 public:
  explicit Fragments(const Layout& layout) : registers_(registers_by_element(layout)) {}

  /// The first row of each strip of 16 that a warp holds, relative to its first.
  [[nodiscard]] std::vector<int> strips() const {
    std::vector<int> rows;
    for (const auto& [element, index] : registers_) {
      if (element[1] == 0 && element[0] % step == 0) rows.push_back(element[0]);
    }
    return rows;
  }

  [[nodiscard]] std::vector<int> at(Point first, int columns) const {
    const layout::Dimension order = target::register_layout({step, columns}, 1).registers;
    std::vector<int> found(order.size());
    for (int index = 0; index < order.size(); ++index) {
      found[index] = registers_.at({first[0] + order.at(index)[0], first[1] + order.at(index)[1]});
    }
    return found;
  }

  /// The registers of one instruction's first operand, which lie together.
  [[nodiscard]] std::vector<int> operand_at(Point first, int count) const {
    std::vector<int> found(count);
    std::iota(found.begin(), found.end(), registers_.at(first));
    return found;
  }

 private:
  std::map<Point, int> registers_;
};

SharedTile transposed(const SharedTile& tile, Layout& storage) {
  storage = layout::transpose(*tile.layout);
  return {tile.buffer, tile.start, tile.stage, &storage};
}

Value multiply_by_warps(Lowering& lowering, const Op& op) {
  const Type& a = lowering.source.type(op.operands[0]);
  const Type& result = lowering.source.type(op.result());
  const Fragments sums_at(*result.layout);
  const std::vector<int> strips = sums_at.strips();
  const Value initial = initial_sums(lowering, op);
  Values sums;  // By column, then by strip.
  for (int column = 0; column < result.shape[1]; column += 8) {
    for (const int row : strips) sums.push_back(lowering.pick({initial}, sums_at.at({row, column}, 8)));
  }

  std::function<Value(Point)> a_fragment;
  if (a.kind == Kind::shared) {
    const BlockReader reader(lowering, lowering.shared_tiles.at(op.operands[0]), {{{8, 0}, {0, 8}}},
                             result.layout->warps);
    a_fragment = [reader](Point first) { return reader.read(first); };
  } else {
    a_fragment = [&, a_at = Fragments(*a.layout)](Point first) {
      return lowering.pick({lowering[op.operands[0]]}, a_at.at(first, step));
    };
  }
  // Seen as [N, K], four blocks are the operands of two instructions, side by side along N.
  Layout b_layout;
  const BlockReader b_reader(lowering, transposed(lowering.shared_tiles.at(op.operands[1]), b_layout),
                             {{{0, 8}, {8, 0}}}, {});

  for (int k = 0; k < a.shape[1]; k += step) {
    Values a_fragments;
    for (const int row : strips) a_fragments.push_back(a_fragment({row, k}));
    auto sum = sums.begin();
    for (int column = 0; column < result.shape[1]; column += step) {
      const Value pair = b_reader.read({column, k});
      for (const int half : {0, 4}) {
        const Value b_fragment = lowering.slice(pair, half, 4);
        for (const Value fragment : a_fragments) {
          *sum = lowering.value(Opcode::mma, lowering.type(*sum), {fragment, b_fragment, *sum});
          ++sum;
        }
      }
    }
  }
  std::vector<int> places(result.layout->registers.size());
  int next = 0;
  for (int column = 0; column < result.shape[1]; column += 8) {
    for (const int row : strips) {
      for (const int at : sums_at.at({row, column}, 8)) places[at] = next++;
    }
  }
  return lowering.pick(sums, places);
}

/// For each step of the contraction, a thread reads one element of `a` for each of its rows and one of `b` for each
/// column.
Value multiply_by_threads(Lowering& lowering, const Op& op) {
  const Layout& layout = lowering.layout_of(op.result());
  const ThreadPoint own = lowering.thread_point(layout);
  const Value end = lowering.integer(lowering.source.type(op.operands[0]).shape[1]);
  const auto factor = [&](int axis, Value k) {
    ThreadPoint point = own;
    point.at[1 - axis] = lowering.index(k);
    point.bits[1 - axis] = -1;
    const SharedTile& tile = lowering.shared_tiles.at(op.operands[axis]);
    const SharedCursor cursor(tile, point);
    std::map<int, int> positions;
    Values elements;
    std::vector<int> indices;
    for (int at = 0; at < layout.registers.size(); ++at) {
      Point distance = layout.registers.at(at);
      distance[1 - axis] = 0;
      if (positions.emplace(distance[axis], length(elements)).second) {
        const Type element = scalar_type(lowering.type(tile.buffer).element);
        elements.push_back(
            lowering.convert(lowering.value(Opcode::read, element, {tile.buffer, cursor.at(distance)}), DType::f32));
      }
      indices.push_back(positions.at(distance[axis]));
    }
    return lowering.pick(elements, indices);
  };
  return lowering.for_range(lowering.integer(0), end, {initial_sums(lowering, op)}, [&](Value k, const Values& sums) {
    return Values{lowering.apply(Opcode::multiply_add, {factor(0, k), factor(1, k), sums[0]})};
  })[0];
}

/// Describes a shared tile, seen as [M or N, K], to the warpgroup's matrix unit.
class Descriptor {
 public:
  /// `first_row` is a multiple of 64.
  Descriptor(Lowering& lowering, const SharedTile& tile, Index first_row)
      : layout_(*tile.layout),
        transposed_(layout_.offsets.at(1)[0] != 0),
        elements_in_unit_(16 / numeric::bytes(lowering.type(tile.buffer).element)) {
    const int rows = layout::shape(layout_)[0];
    panel_elements_ = layout::atom_shape(layout_)[transposed_ ? 0 : 1];
    const int to_next_panel = transposed_ && rows > panel_elements_ ? units({panel_elements_, 0}) : 1;
    const Value address =
        lowering.value(Opcode::shared_address, scalar_type(DType::i32), {tile.buffer, lowering.integer(0)});
    low_ = ((lowering.index(address) & 0x3ffff) >> 4) + (to_next_panel << 16) + tile.start / elements_in_unit_;
    if (rows > 64) low_ = low_ + first_row / 64 * units({64, 0});
  }

  [[nodiscard]] Index low(Point first) const { return low_ + units(first); }
  [[nodiscard]] int transposed() const { return transposed_ ? 1 : 0; }

  /// The distance from 8 rows to the next 8, and the swizzle: 1, 2 or 3 for panels of 128, 64 or 32 bytes.
  [[nodiscard]] std::int64_t high() const {
    const int panel_units = panel_elements_ / elements_in_unit_;
    const std::int64_t swizzle = panel_units == 8 ? 1 : (panel_units == 4 ? 2 : 3);
    return 8 * panel_units | swizzle << 30;
  }

 private:
  [[nodiscard]] int units(Point element) const { return layout::offset_of(layout_, element) / elements_in_unit_; }

  Layout layout_;
  bool transposed_;
  int elements_in_unit_;  ///< A descriptor counts in 16 bytes.
  int panel_elements_ = 0;
  Index low_;
};

/// The first element of each piece of an accumulator, and the columns in one.
std::pair<std::vector<Point>, int> pieces_of(const Type& accumulator) {
  const int columns = accumulator.shape[1];
  const int panel = std::gcd(columns, 64);
  int width = std::min(columns, 256) / panel * panel;
  while (columns % width != 0) width -= panel;
  std::vector<Point> firsts;
  for (const int row : Fragments(*accumulator.layout).strips()) {
    for (int column = 0; column < columns; column += width) firsts.push_back({row, column});
  }
  return {firsts, width};
}

}  // namespace

Value initial_sums(Lowering& lowering, const Op& op) {
  return op.operands.size() == 3 ? lowering[op.operands[2]] : lowering.constant(lowering.lane_type(op.result()), 0);
}

Value lower_dot(Lowering& lowering, const Op& op) {
  return op.attributes.count("matrix_unit") != 0 ? multiply_by_warps(lowering, op) : multiply_by_threads(lowering, op);
}

void StartedDots::start(const Op& op) {
  Lowering& lowering = lowering_;
  const Type& a = lowering.source.type(op.operands[0]);
  const Type& result = lowering.source.type(op.result());
  const auto [firsts, width] = pieces_of(result);
  const bool chained = op.operands.size() == 3 && in_flight_.contains(op.operands[2]);
  const int parts =
      op.operands.size() == 3 ? 1 : divide_up(a.shape[1], op.attributes.count_or("longest_sum", a.shape[1]));
  InFlight dot = chained ? in_flight_.at(op.operands[2]) : InFlight{Values(firsts.size() * parts), {}, parts};

  Values fenced;
  if (op.operands.size() == 3 && !chained) {
    const Fragments sums_at(*result.layout);
    for (const Point& first : firsts)
      fenced.push_back(lowering.pick({lowering[op.operands[2]]}, sums_at.at(first, width)));
  }
  if (a.is_tile()) fenced.push_back(lowering[op.operands[0]]);
  fenced = lowering.values(Opcode::wgmma_fence, lowering.types(fenced), fenced);
  if (op.operands.size() == 3 && !chained) std::copy_n(fenced.begin(), firsts.size(), dot.pieces.begin());

  Layout b_layout;
  const Descriptor b(lowering, transposed(lowering.shared_tiles.at(op.operands[1]), b_layout), lowering.index(0));
  Attributes attributes{
      {"type", std::string(numeric::name(a.element))}, {"b_high", b.high()}, {"b_transposed", b.transposed()}};
  const DType b_element = lowering.source.type(op.operands[1]).element;
  if (b_element != a.element) attributes.set("b_type", std::string(numeric::name(b_element)));
  const int depth = 32 / numeric::bytes(a.element);
  std::function<Value(Point)> a_operand;
  if (a.is_tile()) {
    dot.operands.push_back(fenced.back());
    a_operand = [&, a_at = Fragments(*a.layout)](Point first) {
      return lowering.pick({fenced.back()}, a_at.operand_at(first, depth / 2));
    };
  } else {
    Index warp_row = lowering.thread_point({.warps = result.layout->warps}).at[0];
    // A shuffle keeps NVRTC from hoisting a descriptor for each step out of the loop, and the assembler then drops it.
    if (lowering.source.attributes.has("describe_anew")) warp_row = lowering.index(lowering.uniform(warp_row));
    const Descriptor descriptor(lowering, lowering.shared_tiles.at(op.operands[0]), warp_row);
    attributes.set("a_high", descriptor.high());
    attributes.set("a_transposed", descriptor.transposed());
    a_operand = [descriptor](Point first) { return descriptor.low(first); };
  }

  for (int k = 0; k < a.shape[1]; k += depth) {
    for (int piece = 0; piece < length(firsts); ++piece) {
      Values operands{a_operand({firsts[piece][0], k}), b.low({firsts[piece][1], k})};
      Value& sum = dot.pieces[k / depth % dot.parts * length(firsts) + piece];
      if (sum) operands.push_back(sum);
      sum = lowering.value(Opcode::wgmma, vector_type(DType::f32, width / 2), operands, attributes);
    }
  }
  lowering.effect(Opcode::wgmma_commit);
  in_flight_[op.result()] = dot;
}

void StartedDots::await(const Op& op) {
  Lowering& lowering = lowering_;
  Values waited;
  for (const Value pending : op.operands)
    std::copy(in_flight_.at(pending).pieces.begin(), in_flight_.at(pending).pieces.end(), std::back_inserter(waited));
  for (const Value pending : op.operands)
    std::copy(in_flight_.at(pending).operands.begin(), in_flight_.at(pending).operands.end(),
              std::back_inserter(waited));
  waited = lowering.values(Opcode::wgmma_wait, lowering.types(waited), waited, op.attributes);

  auto piece = waited.begin();
  for (int index = 0; index < length(op.results); ++index) {
    const Type& type = lowering.source.type(op.results[index]);
    const auto [firsts, width] = pieces_of(type);
    const Fragments sums_at(*type.layout);
    std::vector<int> places(type.layout->registers.size());
    int next = 0;
    for (const Point& first : firsts) {
      for (const int at : sums_at.at(first, width)) places[at] = next++;
    }
    Value total;
    for (int part = 0; part < in_flight_.at(op.operands[index]).parts; ++part, piece += length(firsts)) {
      const Value sum = lowering.pick({piece, piece + length(firsts)}, places);
      total = total ? lowering.apply(Opcode::add, {total, sum}) : sum;
    }
    lowering.define(op.results[index], total);
  }
}

}  // namespace warpkiln::passes::lanes
