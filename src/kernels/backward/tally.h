// Sums that many blocks add to, and that still come out the same in any order.
//
// Floats cannot do that, but integers can. A first round finds the size of each sum's largest term, its peak. A second
// adds the terms as 64-bit integers, in units of 2^-30 of the peak.
#pragma once

#include <cstdint>

#include "ir/ir.h"
#include "kernels/argument_list.h"
#include "kernels/formula/formula.h"

namespace warpkiln::kernels {

struct TallyOperand {
  void* scratch = nullptr;  ///< `tally_bytes` on the device.
  std::int64_t count = 0;
};

constexpr std::int64_t tally_bytes(std::int64_t count) { return 12 * count; }

void add_tally_arguments(ArgumentList& list, const TallyOperand& operand);

/// A sum for each element of an array. Constructing it declares the arguments.
class Tally {
 public:
  Tally();

  /// The two rounds, which must have the same terms: `factor` times the lookup's slope, at the element that it reads.
  void raise_peaks(const Formula::Slopes::Lookup& lookup, const lang::Value& factor) const;
  void add(const Formula::Slopes::Lookup& lookup, const lang::Value& factor) const;

  /// Of the sums from `first` on. One with a term that is not finite reads as NaN.
  void clear(const lang::Value& first, int count) const;
  [[nodiscard]] lang::Value read(const lang::Value& first, int count) const;

 private:
  lang::GlobalTensor peaks_, sums_;
};

/// The kernels that run before the first round and after the second.
enum class TallyStep : std::uint8_t { clear, read };

ir::Kernel tally_kernel(TallyStep step, DType gradient_dtype, int warps);
/// `gradient` is contiguous.
Launch tally_launch(const TallyOperand& operand, void* gradient);

}  // namespace warpkiln::kernels
