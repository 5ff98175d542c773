#include "kernels/backward/tally.h"

#include <limits>

#include "lang/scatter.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

constexpr int sums_in_block = 256;

// A peak of p says that each term is below 2^(p - peak_offset). 0 is a sum with no terms.
constexpr int peak_offset = 100;
constexpr int not_finite = 1000;
constexpr int digit_bits = 30;

struct Terms {
  Value elements, values;
};

/// Terms that are sure to meet in one element are summed first, so there are fewer to scatter.
Terms terms_of(const Formula::Slopes::Lookup& lookup, const Value& factor) {
  Value elements = 0;
  Value inside = lang::literal(1, DType::boolean);
  for (int axis = 0; axis < length(lookup.indices); ++axis) {
    const Value& index = lookup.indices[axis];
    elements = elements * lookup.tensor.size(axis) + index;
    inside = inside & (index >= 0) & (index < lookup.tensor.size(axis));
  }
  Value values = where(factor == 0.0, 0.0, factor * lookup.slope);
  if (elements.columns() == 1) values = row_sums(values);
  if (elements.rows() == 1) values = reduce(values, lang::Combine::add, 0);
  return {broadcast(where(inside, elements, 0), values.rows(), values.columns()), where(inside, values, 0.0)};
}

/// The power of 2 that one unit of a sum stands for.
Value unit_power(const Value& peaks) { return convert(peaks - (peak_offset + digit_bits), DType::f32); }

}  // namespace

Tally::Tally()
    : peaks_(lang::tensor_argument(DType::i32, {ir::any_size, 1})),
      sums_(lang::tensor_argument(DType::i32, {ir::any_size, 2})) {}

void add_tally_arguments(ArgumentList& list, const TallyOperand& operand) {
  list.add(ir::TensorArgument{operand.scratch, {operand.count, 1}, {1, 1}});
  list.add(ir::TensorArgument{address_in(operand.scratch, 4 * operand.count), {operand.count, 2}, {2, 1}});
}

void Tally::raise_peaks(const Formula::Slopes::Lookup& lookup, const Value& factor) const {
  const auto [elements, values] = terms_of(lookup, factor);
  const Value size = absolute(values);
  // Between these bounds a unit and its inverse are both normal numbers.
  const Value peaks = convert(clamp(log2(size), -90.0, 128.0) + (peak_offset + 1.0), DType::i32);
  const Value finite = size < std::numeric_limits<double>::infinity();
  scatter_maximum(peaks_, elements, where(size == 0.0, 0, where(finite, peaks, not_finite)));
}

void Tally::add(const Formula::Slopes::Lookup& lookup, const Value& factor) const {
  const auto [elements, values] = terms_of(lookup, factor);
  const Value peaks = gather(peaks_, {elements, 0});
  const Value digits = where((peaks == not_finite) | (peaks == 0), 0.0, round(values * exp2(-unit_power(peaks))));
  scatter_add(sums_, elements * 2, convert(digits, DType::i32));
}

void Tally::clear(const Value& first, int count) const {
  store(peaks_, {first, 0}, lang::full(count, 1, 0, DType::i32));
  store(sums_, {first, 0}, lang::full(count, 2, 0, DType::i32));
}

Value Tally::read(const Value& first, int count) const {
  const Value peaks = load(peaks_, {first, 0}, count, 1);
  const Value low = load(sums_, {first, 0}, count, 1);
  // With its sign, the low word keeps a small negative sum exact.
  const Value high = load(sums_, {first, 1}, count, 1) + where(low < 0, 1, 0);
  const Value units = multiply_add(convert(high, DType::f32), 0x1p32, convert(low, DType::f32));
  return where(peaks == not_finite, std::numeric_limits<double>::quiet_NaN(), units * exp2(unit_power(peaks)));
}

ir::Kernel tally_kernel(TallyStep step, DType gradient_dtype, int warps) {
  return lang::build_kernel(step == TallyStep::clear ? "clear_tally" : "read_tally", {.warps = warps}, [&] {
    const Tally tally;
    const lang::GlobalTensor gradient = lang::tensor_argument(gradient_dtype, {ir::any_size, 1});
    const Value first = lang::block_index() * sums_in_block;
    if (step == TallyStep::clear) return tally.clear(first, sums_in_block);
    store(gradient, {first, 0}, tally.read(first, sums_in_block));
  });
}

Launch tally_launch(const TallyOperand& operand, void* gradient) {
  Launch launch(divide_up(operand.count, sums_in_block));
  add_tally_arguments(launch.arguments, operand);
  launch.arguments.add(ir::TensorArgument{gradient, {operand.count, 1}, {1, 1}});
  return launch;
}

}  // namespace warpkiln::kernels
