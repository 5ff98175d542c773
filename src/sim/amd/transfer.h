#pragma once

#include <cstdint>
#include <vector>

namespace warpkiln::sim::amd {

/// What a descriptor asks of gfx1250's tensor data mover, in two dimensions. Sizes count elements.
///
/// The tile arrives as a dense stream, with a gap after every `pad_every_bytes`. So 2 rows of 16 bytes, of which the
/// tensor has 12, padded by 4 every 16, land as: 12 bytes, 4 zeros, a gap of 4, 12 bytes, 4 zeros.
struct Transfer {
  int element_bytes = 0;
  int tile_rows = 0;
  int tile_columns = 0;
  /// Of the tensor, from the tile's first element on. Past them there are zeros.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  int pad_every_bytes = 0;
  int pad_bytes = 0;

  /// A run of bytes in one row.
  struct Piece {
    int destination;  ///< In bytes from the tile's place in LDS.
    int bytes;
    bool zeros;
    std::int64_t source;  ///< In elements from the tile's first.
  };
  /// In the order of the stream.
  [[nodiscard]] std::vector<Piece> pieces() const;
};

}  // namespace warpkiln::sim::amd
