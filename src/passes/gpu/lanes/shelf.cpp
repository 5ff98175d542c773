#include "passes/gpu/lanes/shelf.h"

#include <numeric>

#include "support/error.h"

namespace warpkiln::passes::lanes {

using namespace ir;

template <typename Visit>
void Shelf::for_each_piece(Value tile, const Visit& visit) {
  const int registers = lowering_.lane_type(tile).count();
  const int threads = lowering_.team.warps * lowering_.target.lanes;
  if (!type_) {
    type_ = lowering_.source.type(tile);
    buffer_ = lowering_.allocate_shared(DType::f32, registers * threads, 16);
  }
  require(type_ == lowering_.source.type(tile), "all the tiles of the shelf must have one shape and layout");
  const int run = std::gcd(registers, 4);
  for (int at = 0; at < registers; at += run) visit(at, run, lowering_.team.thread * run + at * threads);
}

void Shelf::shelve(const Op& op) {
  for_each_piece(op.operands[0], [&](int at, int run, Index place) {
    lowering_.effect(Opcode::write, {buffer_, place, lowering_.slice(lowering_[op.operands[0]], at, run)});
  });
}

void Shelf::unshelve(const Op& op) {
  Values pieces;
  for_each_piece(op.result(), [&](int /*at*/, int run, Index place) {
    pieces.push_back(lowering_.value(Opcode::read, vector_type(DType::f32, run), {buffer_, place}));
  });
  lowering_.define(op.result(), lowering_.concatenate(pieces));
}

}  // namespace warpkiln::passes::lanes
