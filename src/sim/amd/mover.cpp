#include "sim/amd/mover.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sim/amd/transfer.h"
#include "sim/memory.h"
#include "sim/violation.h"

namespace warpkiln::sim::amd {
namespace {

/// The descriptor's field has 48 bits and no sign.
constexpr std::int64_t row_stride_limit = std::int64_t{1} << 48;

/// The descriptor lies in scalar registers, so the lanes must agree on all of it.
Transfer transfer_of(Warp& warp, const ir::Op& op) {
  const Buffer& shared = warp.buffer(op.operands[0]);
  const ir::Integers& box = op.attributes.integers("box");
  const Transfer transfer{.element_bytes = shared.element_bytes,
                          .tile_rows = static_cast<int>(box.at(0)),
                          .tile_columns = static_cast<int>(box.at(1)),
                          .rows = warp.uniform(op.operands[4], "the count of rows"),
                          .columns = warp.uniform(op.operands[5], "the count of columns"),
                          .row_stride = warp.uniform(op.operands[6], "the stride"),
                          .pad_every_bytes = op.attributes.count("pad_every_bytes"),
                          .pad_bytes = op.attributes.count("pad_bytes")};
  if (box[0] * box[1] > shared.count()) violate(0, "out of bounds: the box is larger than its buffer");
  if (std::min(transfer.rows, transfer.columns) < 0) {
    violate(0, "bad descriptor: a tensor cannot have {} rows and {} columns", transfer.rows, transfer.columns);
  }
  const bool steps = std::min(transfer.rows, box[0]) > 1 && transfer.columns > 0;
  if (steps && (transfer.row_stride < 0 || transfer.row_stride >= row_stride_limit)) {
    violate(0, "bad descriptor: a stride cannot be {}", transfer.row_stride);
  }
  return transfer;
}

}  // namespace

void Mover::load(Warp& warp, const ir::Op& op) {
  warp.require_all_lanes();
  const Buffer& shared = warp.buffer(op.operands[0]);
  const Buffer& tensor = warp.buffer(op.operands[2]);
  const int element_bytes = shared.element_bytes;
  const std::int64_t place = warp.uniform(op.operands[1], "the place in the buffer");
  const std::int64_t first = warp.uniform(op.operands[3], "the place in the tensor");
  const Transfer transfer = transfer_of(warp, op);
  const std::vector<Transfer::Piece> pieces = transfer.pieces();
  const Address start = locate(shared, 0, place, (pieces.back().destination + pieces.back().bytes) / element_bytes, 4);

  // The copy counts as lane 0's, so the other lanes' earlier reads need a barrier like any other wave's.
  const Lanes issuer = Lanes::only(0);
  Event& event = warp.open_event(op, Proxy::generic);
  const std::vector<std::byte> zeros(static_cast<std::size_t>(transfer.tile_columns) * element_bytes);
  for (const Transfer::Piece& piece : pieces) {
    const std::byte* data = zeros.data();
    if (!piece.zeros) {
      const Address source = locate(tensor, 0, first + piece.source, piece.bytes / element_bytes, element_bytes);
      data = read_memory(warp, tensor, event, issuer, source, piece.bytes);
    }
    write_memory(warp, shared, event, issuer, start + piece.destination, std::span(data, piece.bytes));
  }
  copies_.add(event);
  copies_.commit();
}

void Mover::wait(const Warp& warp, const ir::Op& op) {
  copies_.wait(op.attributes.count("in_flight"), warp.time());
  warp.converge();
}

void Mover::finish() const {
  if (const Event* copy = copies_.oldest())
    violate_with(copy->op, 0, "missing wait: the wave ends with a copy in flight");
}

}  // namespace warpkiln::sim::amd
