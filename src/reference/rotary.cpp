#include "reference/rotary.h"

#include <complex>

#include "numeric/element.h"
#include "reference/row_rules.h"

namespace warpkiln::reference {

void place_row(const Tensor& from, const Tensor& to, const std::optional<Rotary>& rotary, std::int64_t position) {
  const auto write = [&](std::int64_t column, double value) {
    numeric::store(to.data, column * to.strides[0], to.dtype, value);
  };
  for (std::int64_t column = 0; column < from.shape[0]; ++column) write(column, real_at(from, {column}));
  if (!rotary) return;
  const std::int64_t pairs = rotary->cos.shape[1];
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const std::int64_t first = rotary->interleaved ? 2 * pair : pair;
    const std::int64_t second = rotary->interleaved ? first + 1 : pair + pairs;
    const std::complex turned =
        std::complex(real_at(from, {first}), real_at(from, {second})) *
        std::complex(real_at(rotary->cos, {position, pair}), real_at(rotary->sin, {position, pair}));
    write(first, turned.real());
    write(second, turned.imag());
  }
}

}  // namespace warpkiln::reference
