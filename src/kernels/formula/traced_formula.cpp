// Operands broadcast only when they meet, so what depends on the query alone is worked out once for each row. Integers
// have 64 bits, but are held in 32 wherever their range allows.
#include "kernels/formula/traced_formula.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "kernels/formula/traced_ranges.h"
#include "kernels/formula/traced_slopes.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::literal;
using lang::Value;

Value of_floats(Operation operation, const Value& a) {
  switch (operation) {
    case Operation::floor: return floor(a);
    case Operation::round: return round(a);
    case Operation::exp: return exp(a);
    case Operation::exp2: return exp2(a);
    case Operation::log: return log(a);
    case Operation::log2: return log2(a);
    case Operation::sqrt: return sqrt(a);
    case Operation::tanh: return tanh(a);
    case Operation::sin: return sin(a);
    case Operation::cos: return cos(a);
    default: fail<InternalError>("a formula has an unknown operation, {}", static_cast<int>(operation));
  }
}

Value is_nan(const Value& operand) { return operand != operand; }  // NOLINT(misc-redundant-expression)

/// Of operands that have one type. For one operand, `b` is `a` again.
Value apply(Operation operation, const Value& a, const Value& b) {
  const bool floats = a.dtype() == DType::f32;
  switch (operation) {
    case Operation::add: return a + b;
    case Operation::subtract: return a - b;
    case Operation::multiply: return a * b;
    case Operation::divide: return careful_divide(a, b);
    case Operation::floor_divide: return floor_divide(a, b);
    case Operation::modulo: return modulo(a, b);
    case Operation::power: return pow(a, b);
    case Operation::minimum: return floats ? where((a < b) | is_nan(a), a, b) : minimum(a, b);
    case Operation::maximum: return floats ? where((a > b) | is_nan(a), a, b) : maximum(a, b);
    case Operation::bit_and: return a & b;
    case Operation::bit_or: return a | b;
    case Operation::bit_xor: return a ^ b;
    case Operation::shift_left: return a << b;
    case Operation::shift_right: return a >> b;
    case Operation::less: return a < b;
    case Operation::less_equal: return a <= b;
    case Operation::equal: return a == b;
    case Operation::not_equal: return a != b;
    case Operation::negate: return -a;
    case Operation::absolute: return absolute(a);
    default: return of_floats(operation, a);
  }
}

/// One use of a formula in a kernel.
class Recorder {
 public:
  Recorder(const Recipe& recipe, const std::vector<lang::GlobalTensor>& arrays, const Formula::Inputs& inputs)
      : steps_(recipe.steps), ranges_(ranges_of(recipe)), arrays_(arrays), inputs_(inputs) {}

  Value run() {
    for (const Step& step : steps_) {
      const Range& range = ranges_[values_.size()];
      from_score_.push_back(step.operation == Operation::input && step.kind == DType::f32);
      for (int index = 0; index < step.operand_count; ++index) {
        if (from_score_[step.operands[index]]) from_score_.back() = true;
      }
      const bool narrow = step.kind == DType::i64 && range.fits_32_bits();
      values_.push_back(convert(record(step, range), narrow ? DType::i32 : step.kind));
    }
    if (inputs_.slopes != nullptr) *inputs_.slopes = differentiate();
    return values_.back();
  }

 private:
  [[nodiscard]] const Value& operand(const Step& step, int index) const { return values_[step.operands[index]]; }
  [[nodiscard]] const Range& range(const Step& step, int index) const { return ranges_[step.operands[index]]; }

  [[nodiscard]] Value record(const Step& step, const Range& result) const {
    switch (step.operation) {
      case Operation::input:
        return *std::array{&inputs_.score, &inputs_.batch, &inputs_.head, &inputs_.query, &inputs_.key}.at(step.detail);
      case Operation::constant:
        if (step.kind == DType::f32) return std::bit_cast<double>(step.detail);
        return literal(step.detail, step.kind == DType::i64 && result.fits_32_bits() ? DType::i32 : step.kind);
      case Operation::lookup: return gather(arrays_[step.detail], indices_of(step));
      case Operation::cast:
        if (step.kind == DType::f32) return round_to(operand(step, 0), static_cast<DType>(step.detail));
        return operand(step, 0).dtype() == DType::f32 || !result.fits_32_bits() ? convert(operand(step, 0), DType::i64)
                                                                                : operand(step, 0);
      case Operation::select: {
        const DType dtype = step.kind == DType::i64 && result.fits_32_bits() ? DType::i32 : step.kind;
        return where(operand(step, 0), convert(operand(step, 1), dtype), convert(operand(step, 2), dtype));
      }
      case Operation::divide: return from_score_.back() ? divide_quickly(step) : arithmetic(step, result);
      default: return arithmetic(step, result);
    }
  }

  [[nodiscard]] Formula::Slopes differentiate() const {
    const std::vector<Value> by_step = slopes_of(steps_, values_);
    Formula::Slopes slopes{.of_score = 0.0};
    for (int at = 0; at < length(steps_); ++at) {
      const Step& step = steps_[at];
      if (!by_step[at].defined()) continue;
      if (step.operation == Operation::input) slopes.of_score = by_step[at];
      if (step.operation != Operation::lookup) continue;
      slopes.of_lookups.push_back({static_cast<int>(step.detail), arrays_[step.detail], indices_of(step), by_step[at]});
    }
    return slopes;
  }

  [[nodiscard]] std::vector<Value> indices_of(const Step& step) const {
    using Limits = std::numeric_limits<std::int32_t>;
    const lang::GlobalTensor& array = arrays_[step.detail];
    std::vector<Value> indices;
    for (int axis = 0; axis < step.operand_count; ++axis) {
      Value index = operand(step, axis);
      if (index.dtype() == DType::i64) index = convert(clamp(index, Limits::min(), Limits::max()), DType::i32);
      indices.push_back(range(step, axis).least < 0 ? index + (array.size(axis) & index >> 31) : index);
    }
    return indices;
  }

  /// A score is inexact to begin with, and there is one for each element of the tile.
  [[nodiscard]] Value divide_quickly(const Step& step) const {
    const Step& divisor = steps_[step.operands[1]];
    const double inverse = divisor.operation == Operation::constant ? 1 / std::bit_cast<double>(divisor.detail) : 0;
    return std::isnormal(static_cast<float>(inverse)) ? operand(step, 0) * inverse
                                                      : operand(step, 0) / operand(step, 1);
  }

  [[nodiscard]] Value arithmetic(const Step& step, const Range& result) const {
    const int last = step.operand_count - 1;
    const Value& a = operand(step, 0);
    const Value& b = operand(step, last);
    if (a.dtype() == DType::f32 || a.dtype() == DType::boolean) return apply(step.operation, a, b);

    const bool shifts = step.operation == Operation::shift_left || step.operation == Operation::shift_right;
    const bool narrow = result.fits_32_bits() && a.dtype() == DType::i32 && b.dtype() == DType::i32 &&
                        (!shifts || range(step, last).within(0, 31));
    const DType dtype = narrow ? DType::i32 : DType::i64;
    const Value left = convert(a, dtype);
    const Value right = convert(b, dtype);
    if (shifts && !range(step, last).within(0, 63)) return shift_any_distance(step.operation, left, right);
    if (const std::optional<Value> quick = divide_simply(step, left, right)) return *quick;
    return apply(step.operation, left, right);
  }

  /// Of i64. Hardware disagrees about counts that are negative or too large.
  static Value shift_any_distance(Operation operation, const Value& bits, const Value& count) {
    const auto wide = [](int number) { return literal(number, DType::i64); };
    const Value usual = (count & wide(~63)) == wide(0);
    if (operation == Operation::shift_right) return bits >> where(usual, count, wide(63));
    return where(usual, bits << (count & wide(63)), wide(0));
  }

  /// `//` and `%` where the signs are known to need no care.
  [[nodiscard]] std::optional<Value> divide_simply(const Step& step, const Value& dividend,
                                                   const Value& divisor) const {
    const bool whole = step.operation == Operation::floor_divide;
    if ((!whole && step.operation != Operation::modulo) || range(step, 1).least < 1) return std::nullopt;
    const auto least = static_cast<std::uint64_t>(range(step, 1).least);
    if (range(step, 1).least == range(step, 1).most && std::has_single_bit(least)) {
      const DType dtype = dividend.dtype();
      return whole ? dividend >> literal(std::countr_zero(least), dtype) : dividend & (divisor - literal(1, dtype));
    }
    if (range(step, 0).least < 0) return std::nullopt;
    return whole ? dividend / divisor : dividend % divisor;
  }

  const std::vector<Step>& steps_;
  std::vector<Range> ranges_;
  const std::vector<lang::GlobalTensor>& arrays_;
  const Formula::Inputs& inputs_;
  // By step.
  std::vector<Value> values_;
  std::vector<bool> from_score_;
};

class TracedFormula final : public Formula {
 public:
  explicit TracedFormula(Recipe recipe) : recipe_(std::move(recipe)) {
    for (const Step& step : recipe_.steps) {
      if (step.operation == Operation::input) inputs_ |= 1U << step.detail;
    }
  }

  [[nodiscard]] bool reads(Input input) const override { return (inputs_ >> static_cast<unsigned>(input) & 1U) != 0; }

  [[nodiscard]] Function declare() const override {
    std::vector<lang::GlobalTensor> arrays;
    arrays.reserve(recipe_.arrays.size());
    for (const CapturedArray& array : recipe_.arrays) {
      arrays.push_back(lang::tensor_argument(array.dtype, ir::Shape(array.rank, ir::any_size)));
    }
    return [this, arrays](const Inputs& inputs) { return Recorder(recipe_, arrays, inputs).run(); };
  }

 private:
  Recipe recipe_;
  unsigned inputs_ = 0;  ///< A bit for each that it reads.
};

struct RecipeOrder {
  bool operator()(const Recipe& first, const Recipe& second) const {
    return first.arrays != second.arrays ? first.arrays < second.arrays : first.steps < second.steps;
  }
};

struct Formulas {
  std::mutex mutex;
  std::map<Recipe, TracedFormula, RecipeOrder> known;
};

}  // namespace

const Formula& formula_for(const Recipe& recipe) {
  static Formulas& formulas = *new Formulas;  // Other threads may still be calling while the process exits.
  const std::lock_guard lock(formulas.mutex);
  return formulas.known.try_emplace(recipe, recipe).first->second;
}

}  // namespace warpkiln::kernels
