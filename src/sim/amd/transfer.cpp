#include "sim/amd/transfer.h"

#include <algorithm>

namespace warpkiln::sim::amd {

std::vector<Transfer::Piece> Transfer::pieces() const {
  const int row_bytes = tile_columns * element_bytes;
  std::vector<Piece> found;
  for (int row = 0; row < tile_rows; ++row) {
    const int inside_bytes =
        row < rows ? static_cast<int>(std::min<std::int64_t>(columns, tile_columns)) * element_bytes : 0;
    for (int byte = 0; byte < row_bytes; byte += found.back().bytes) {
      const int streamed = row * row_bytes + byte;
      const bool zeros = byte >= inside_bytes;
      Piece piece{streamed, (zeros ? row_bytes : inside_bytes) - byte, zeros,
                  zeros ? 0 : row * row_stride + byte / element_bytes};
      if (pad_bytes != 0) {
        piece.destination += streamed / pad_every_bytes * pad_bytes;
        piece.bytes = std::min(piece.bytes, pad_every_bytes - streamed % pad_every_bytes);
      }
      found.push_back(piece);
    }
  }
  return found;
}

}  // namespace warpkiln::sim::amd
