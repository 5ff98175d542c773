#include "passes/gpu/lanes/index.h"

#include <bit>
#include <map>

#include "support/integers.h"

namespace warpkiln::passes::lanes {

using ir::Opcode;

Index Index::apply(Opcode code, int other) const {
  const bool keeps =
      code == Opcode::add || code == Opcode::bit_xor || code == Opcode::shift_left || code == Opcode::shift_right;
  if (other == 0 && keeps) return *this;
  return {*builder_, builder_->apply(code, value_, other)};
}

Index Index::operator/(int divisor) const {
  const auto bits = static_cast<unsigned>(divisor);
  return std::has_single_bit(bits) ? *this >> std::countr_zero(bits) : apply(Opcode::divide, divisor);
}

Index Index::operator%(int divisor) const {
  return std::has_single_bit(static_cast<unsigned>(divisor)) ? *this & (divisor - 1)
                                                             : apply(Opcode::remainder, divisor);
}

Index Index::within(ir::Value end) const {
  return (*this < end) & builder_->apply(Opcode::less_equal, {builder_->integer(0), value_});
}

Index Index::mapped(const std::vector<int>& images) const {
  // Bits that move equally far go together, in one mask and one shift.
  std::map<int, int> masks_by_shift;
  for (int from = 0; from < length(images); ++from) {
    for (int to = 0; images[from] >> to != 0; ++to) {
      if ((images[from] >> to & 1) != 0) masks_by_shift[to - from] |= 1 << from;
    }
  }
  Index sum(*builder_, builder_->integer(0));
  for (const auto& [shift, mask] : masks_by_shift)
    sum = sum ^ (shift >= 0 ? (*this & mask) << shift : (*this & mask) >> -shift);
  return sum;
}

}  // namespace warpkiln::passes::lanes
