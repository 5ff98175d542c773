#include "kernels/matmul/tiles.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

lang::Ring ring_for_weights(const MatmulSchedule& schedule, int depth) {
  return schedule.stream_weights ? lang::streaming_ring(depth) : lang::ring(depth);
}

}  // namespace

MatmulTiles::MatmulTiles(const MatmulArguments& arguments)
    : with(arguments),
      piece_tokens(with.schedule.tokens / with.schedule.pieces),
      weight_ring_(ring_for_weights(with.schedule, with.schedule.weight_depth())),
      x_ring_(lang::ring(with.schedule.depth * with.schedule.pieces)) {
  if (with.schedule.scale_depth > 0) scale_ring = ring_for_weights(with.schedule, with.schedule.scale_depth);
}

MatmulSums MatmulTiles::zeros() const {
  return {std::vector(with.schedule.pieces, lang::full(with.schedule.outputs, piece_tokens, 0))};
}

Value MatmulTiles::weights(const MatmulJob& job, const Value& k, int contraction) const {
  return load(with.weights, {job.expert, job.output, k / 2}, with.schedule.outputs, contraction / 2, weight_ring_);
}

Value MatmulTiles::x(const MatmulJob& job, int piece, const Value& k, int contraction) const {
  return load(with.x, {job.token + piece * piece_tokens, k}, piece_tokens, contraction, x_ring_);
}

Value MatmulTiles::has_expert(const MatmulJob& job) const {
  return with.problem.group_offsets ? job.expert < with.weights.size(0) : lang::literal(1, DType::boolean);
}

}  // namespace warpkiln::kernels
