// Linear algebra over GF(2), private to this folder. A vector is the bits of an integer, and xor adds two of them.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "layout/layout.h"

namespace warpkiln::layout {

using Bits = std::uint64_t;

inline Bits bits_of(Point point) { return static_cast<Bits>(point[0]) << 32U | static_cast<Bits>(point[1]); }
inline Point point_of(Bits bits) { return {static_cast<int>(bits >> 32U), static_cast<int>(bits & 0xFFFFFFFFU)}; }

/// The bits below a power of two.
inline int bit_count(int power_of_two) { return std::countr_zero(static_cast<unsigned>(power_of_two)); }
inline bool is_power_of_two(int number) { return number > 0 && std::has_single_bit(static_cast<unsigned>(number)); }

/// A linear map, known on the span of the vectors added so far. With no images it is just that span.
class Span {
 public:
  /// Says that `vector` maps to `image`. Returns false, and changes nothing, if the span already holds `vector`.
  bool add(Bits vector, Bits image = 0) {
    const Row rest = reduce({vector, image});
    if (rest.vector != 0) rows_[rank_++] = rest;
    return rest.vector != 0;
  }

  [[nodiscard]] bool contains(Bits vector) const { return reduce({vector, 0}).vector == 0; }

  [[nodiscard]] std::optional<Bits> image(Bits vector) const {
    const Row rest = reduce({vector, 0});
    return rest.vector == 0 ? std::optional(rest.image) : std::nullopt;
  }

  [[nodiscard]] int rank() const { return rank_; }

 private:
  struct Row {
    Bits vector, image;
  };

  // Gaussian elimination: no row has the highest bit of an earlier one.
  [[nodiscard]] Row reduce(Row row) const {
    for (int index = 0; index < rank_; ++index) {
      const Row& pivot = rows_[index];
      if ((row.vector ^ pivot.vector) < row.vector) row = {row.vector ^ pivot.vector, row.image ^ pivot.image};
    }
    return row;
  }

  std::array<Row, 64> rows_{};
  int rank_ = 0;
};

}  // namespace warpkiln::layout
