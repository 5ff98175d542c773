#include "passes/gpu/lanes/shared_memory.h"

#include <algorithm>

#include "support/integers.h"

namespace warpkiln::passes::lanes {
namespace {

using namespace ir;
using layout::Layout;
using layout::Point;

Point along(int axis, int distance) { return axis == 0 ? Point{distance, 0} : Point{0, distance}; }

/// Whether each 8 registers are four blocks of 8 x 8 in the matrix instructions' order, spaced alike.
bool is_in_blocks(const Layout& layout) {
  const std::vector<Point> lanes{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}};
  const layout::Dimension& registers = layout.registers;
  if (layout.lanes.bases != lanes || registers.size() % 8 != 0 || registers.at(1) != Point{0, 1}) return false;
  for (int first = 0; first < registers.size(); first += 8) {
    for (const int step : {2, 4}) {
      const Point start = registers.at(first);
      if (registers.at(first + step) != Point{start[0] + registers.at(step)[0], start[1] + registers.at(step)[1]})
        return false;
    }
  }
  return true;
}

/// Where each lane points for an instruction that moves four blocks: at one row of one of them.
ThreadPoint block_rows(Lowering& lowering, bool transposed, std::array<Point, 2> steps,
                       const layout::Dimension& warps) {
  const int axis = transposed ? 1 : 0;
  Layout rows;
  rows.lanes.bases = {along(axis, 1), along(axis, 2), along(axis, 4)};
  rows.warps = warps;
  ThreadPoint point = lowering.thread_point(rows);
  for (const int at : {0, 1}) {
    point.at[at] =
        point.at[at] + (lowering.team.lane >> 3 & 1) * steps[0][at] + (lowering.team.lane >> 4) * steps[1][at];
    point.bits[at] |= steps[0][at] | steps[1][at] | (steps[0][at] + steps[1][at]);
  }
  return point;
}

bool is_16_bit(const Lowering& lowering, const SharedTile& tile) {
  return numeric::bits(lowering.type(tile.buffer).element) == 16;
}

}  // namespace

bool has_rows_of_8(const Layout& shared, int axis) {
  const std::vector<Point>& bases = shared.offsets.bases;
  if (bases.size() < 3 || shared.padding % 8 != 0) return false;
  for (int bit = 0; bit < length(bases); ++bit) {
    if (bit < 3 ? bases[bit] != along(axis, 1 << bit) : bases[bit][axis] % 8 != 0) return false;
  }
  return true;
}

int shared_run(const Lowering& lowering, const SharedTile& tile, const Layout& layout) {
  const int widest = lowering.target.vector_bytes / numeric::bytes(lowering.type(tile.buffer).element);
  const std::vector<Point>& own = layout.registers.bases;
  const std::vector<Point>& shared = tile.layout->offsets.bases;
  int run = 1;
  for (int bit = 0; run < widest && bit < std::min(length(own), length(shared)) && own[bit] == shared[bit]; ++bit) {
    const auto disturbs = [&](const Point& other) {
      return ((other[0] & own[bit][0]) | (other[1] & own[bit][1])) != 0;
    };
    if (std::any_of(shared.begin() + bit + 1, shared.end(), disturbs) || tile.layout->padding % (2 * run) != 0) break;
    run *= 2;
  }
  return run;
}

SharedCursor::SharedCursor(const SharedTile& tile, const ThreadPoint& point)
    : tile_(tile),
      point_(point),
      atom_(layout::atom_shape(*tile.layout)),
      in_atom_(tile.start * 0),
      atom_start_(tile.start) {
  const Point extents = layout::shape(*tile.layout);
  for (const int axis : {0, 1}) {
    std::vector<int> images;
    for (int bit = 1; bit < atom_[axis]; bit *= 2) {
      images.push_back((point.bits[axis] & bit) != 0 ? layout::offset_of(*tile.layout, along(axis, bit)) : 0);
      bits_in_atom_ |= images.back();
    }
    in_atom_ = in_atom_ ^ point.at[axis].mapped(images);
    if (extents[axis] > atom_[axis] && (point.bits[axis] & -atom_[axis]) != 0) {
      atom_start_ =
          atom_start_ + point.at[axis] / atom_[axis] * layout::offset_of(*tile.layout, along(axis, atom_[axis]));
    }
  }
}

Index SharedCursor::at(Point distance) const {
  const Point in_atom{distance[0] % atom_[0], distance[1] % atom_[1]};
  if (((in_atom[0] & point_.bits[0]) | (in_atom[1] & point_.bits[1])) != 0) {
    // Adding the distance may carry, which is not linear.
    const ThreadPoint sum{{point_.at[0] + distance[0], point_.at[1] + distance[1]}, {-1, -1}};
    return SharedCursor(tile_, sum).at({0, 0});
  }
  const int flipped = layout::offset_of(*tile_.layout, in_atom) & bits_in_atom_;
  return (in_atom_ ^ flipped) + atom_start_ + (layout::offset_of(*tile_.layout, distance) - flipped);
}

BlockReader::BlockReader(Lowering& lowering, const SharedTile& tile, std::array<Point, 2> steps,
                         const layout::Dimension& warps)
    : lowering_(lowering),
      buffer_(tile.buffer),
      transposed_(!has_rows_of_8(*tile.layout, 1)),
      cursor_(tile, block_rows(lowering, transposed_, steps, warps)) {}

Value BlockReader::read(Point first) const {
  return lowering_.value(Opcode::load_matrix, vector_type(lowering_.type(buffer_).element, 8),
                         {buffer_, cursor_.at(first)}, {{"transposed", transposed_ ? 1 : 0}});
}

Value read_shared(Lowering& lowering, const SharedTile& tile, const Layout& layout) {
  const layout::Dimension& registers = layout.registers;
  Values parts;
  if (is_16_bit(lowering, tile) && is_in_blocks(layout) &&
      (has_rows_of_8(*tile.layout, 0) || has_rows_of_8(*tile.layout, 1))) {
    const BlockReader reader(lowering, tile, {registers.at(2), registers.at(4)}, layout.warps);
    for (int first = 0; first < registers.size(); first += 8) parts.push_back(reader.read(registers.at(first)));
    return lowering.concatenate(parts);
  }
  const SharedCursor cursor(tile, lowering.thread_point(layout));
  const int run = shared_run(lowering, tile, layout);
  for (int first = 0; first < registers.size(); first += run) {
    parts.push_back(lowering.value(Opcode::read, vector_type(lowering.type(tile.buffer).element, run),
                                   {tile.buffer, cursor.at(registers.at(first))}));
  }
  return lowering.concatenate(parts);
}

void write_shared(Lowering& lowering, const SharedTile& tile, Value vector, const Layout& layout) {
  const layout::Dimension& registers = layout.registers;
  const bool transposed = has_rows_of_8(*tile.layout, 0);
  const bool by_blocks = lowering.target.matrix_unit == target::MatrixUnit::warpgroup && is_16_bit(lowering, tile) &&
                         is_in_blocks(layout) && (transposed || has_rows_of_8(*tile.layout, 1));
  const int run = by_blocks ? 8 : shared_run(lowering, tile, layout);
  lowering.if_then(lowering.holds_first_copy(layout), [&] {
    const SharedCursor cursor(
        tile, by_blocks ? block_rows(lowering, transposed, {registers.at(2), registers.at(4)}, layout.warps)
                        : lowering.thread_point(layout));
    for (int first = 0; first < registers.size(); first += run) {
      lowering.effect(by_blocks ? Opcode::store_matrix : Opcode::write,
                      {tile.buffer, cursor.at(registers.at(first)), lowering.slice(vector, first, run)},
                      by_blocks && transposed ? Attributes{{"transposed", 1}} : Attributes{});
    }
  });
}

void publish(Lowering& lowering, const SharedTile& tile, Value vector, const Layout& layout, bool for_engines) {
  lowering.meet(whole_team, lowering.team.warps);
  write_shared(lowering, tile, vector, layout);
  if (for_engines) lowering.effect(Opcode::fence_proxy);
  lowering.meet(whole_team, lowering.team.warps);
}

}  // namespace warpkiln::passes::lanes
