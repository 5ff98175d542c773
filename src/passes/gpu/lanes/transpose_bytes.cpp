// The instruction that transposes 8 x 8 blocks knows only pairs of bytes. From rows a and b of one block, and c and d
// of the next, a lane gets two columns at once:
//
//   a0 a1 b0 b1   c0 c1 d0 d1   are permuted to   a0 b0 c0 d0   a1 b1 c1 d1
//
// Each lane says which row it reads, so any order of the rows comes for free.
#include "passes/gpu/lanes/transpose_bytes.h"

#include <algorithm>

#include "passes/gpu/lanes/shared_memory.h"
#include "target/fp8_operands.h"

namespace warpkiln::passes::lanes {
namespace {

using namespace ir;

constexpr int strip_columns = 16;
constexpr int reads_in_flight = 4;

void transpose_strip(Lowering& lowering, const SharedTile& from, const SharedTile& to, Index column) {
  const Index lane = lowering.team.lane;
  const auto row_of = [&](int position_bit) { return to.layout->offsets.bases[position_bit][0]; };
  const SharedCursor source(
      from, {{lane.mapped({row_of(0), row_of(2), row_of(3), row_of(1), 16}), column}, {31, -strip_columns}});

  // Eight even columns would share four banks, so the upper half of the lanes take the odd one of each pair first.
  const SharedCursor place(to, {{lane & 16, column + lane.mapped({2, 4, 9, 1})}, {16, -1}});
  const Index first = (lane >> 4) * 0x1111 ^ 0x6420;
  const Value selectors = lowering.pick({first, first ^ 0x1111}, {0, 1, 0, 1});

  const Type pairs = vector_type(DType::f16, 8);
  const Type words = vector_type(DType::i32, 4);
  const int rows = layout::shape(*to.layout)[0];
  for (int begin = 0; begin < rows; begin += reads_in_flight * target::fp8_contraction) {
    const int end = std::min(begin + reads_in_flight * target::fp8_contraction, rows);
    Values blocks;
    for (int row = begin; row < end; row += target::fp8_contraction) {
      blocks.push_back(
          lowering.value(Opcode::load_matrix, pairs, {from.buffer, source.at({row, 0})}, {{"transposed", 1}}));
    }
    int row = begin;
    for (const Value block : blocks) {
      const Value read = lowering.value(Opcode::bitcast, words, {block});
      const Value sorted =
          lowering.value(Opcode::permute_bytes, words,
                         {lowering.pick({read}, {0, 0, 2, 2}), lowering.pick({read}, {1, 1, 3, 3}), selectors});
      lowering.effect(Opcode::store_matrix,
                      {to.buffer, place.at({row, 0}), lowering.value(Opcode::bitcast, pairs, {sorted})});
      row += target::fp8_contraction;
    }
  }
}

}  // namespace

void transpose_bytes(Lowering& lowering, const SharedTile& from, const SharedTile& to) {
  const PlaceInTeam& team = lowering.team;
  const int strips = layout::shape(*to.layout)[1] / strip_columns;
  const Index own_strips = (lowering.index(strips + team.warps - 1) - team.warp) / team.warps;
  lowering.for_range(lowering.integer(0), own_strips, {}, [&](Value trip, const Values&) {
    transpose_strip(lowering, from, to, (lowering.index(trip) * team.warps + team.warp) * strip_columns);
    return Values{};
  });
}

}  // namespace warpkiln::passes::lanes
