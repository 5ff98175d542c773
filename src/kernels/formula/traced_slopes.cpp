// The chain rule, from the last step to the first.
#include "kernels/formula/traced_slopes.h"

#include <numbers>

#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

/// The side of a `where` that is not taken may hold anything, as in where(x > 0, log(x), 0).
Value chained(const Value& slope, const Value& factor) { return where(slope == 0.0, 0.0, slope * factor); }

/// A tie gives each side half, as in PyTorch.
Value share_of(const Value& wins, const Value& ties) { return where(wins, 1.0, where(ties, 0.5, 0.0)); }

/// What a step with this slope and result passes to its first operand `a`, or else to its second, `b`.
Value passed_on(Operation operation, bool first, const Value& slope, const Value& a, const Value& b,
                const Value& result) {
  using std::numbers::ln2;
  const Value& own = first ? a : b;
  const Value& other = first ? b : a;
  switch (operation) {
    case Operation::cast:
    case Operation::add: return slope;
    case Operation::subtract: return first ? slope : -slope;
    case Operation::negate: return -slope;
    case Operation::multiply: return chained(slope, other);
    case Operation::divide: return chained(slope, first ? 1.0 / b : -result / b);
    case Operation::modulo: return first ? slope : chained(slope, -floor_divide(a, b));
    case Operation::power:
      return chained(slope, first ? where(b == 0.0, 0.0, b * pow(a, b - 1.0)) : where(a == 0.0, 0.0, result * log(a)));
    case Operation::minimum: return slope * share_of(own < other, own == other);
    case Operation::maximum: return slope * share_of(own > other, own == other);
    case Operation::absolute: return where(a == 0.0, 0.0, where(a < 0.0, -slope, slope));
    case Operation::exp: return chained(slope, result);
    case Operation::exp2: return chained(slope, result * ln2);
    case Operation::log: return chained(slope, 1.0 / a);
    case Operation::log2: return chained(slope, (1 / ln2) / a);
    case Operation::sqrt: return chained(slope, 0.5 / result);
    case Operation::tanh: return chained(slope, multiply_add(-result, result, 1.0));
    case Operation::sin: return chained(slope, cos(a));
    case Operation::cos: return chained(slope, -sin(a));
    default: return {};
  }
}

}  // namespace

std::vector<Value> slopes_of(const std::vector<Step>& steps, const std::vector<Value>& values) {
  std::vector<Value> slopes(steps.size());
  slopes.back() = 1.0;
  for (int at = length(steps) - 1; at >= 0; --at) {
    const Step& step = steps[at];
    const Value& slope = slopes[at];
    const Value& a = values[step.operands[0]];
    for (int index = 0; slope.defined() && index < step.operand_count; ++index) {
      const int operand = step.operands.at(index);
      if (steps[operand].kind != DType::f32) continue;
      const Value share = step.operation == Operation::select
                              ? where(index == 1 ? a : !a, slope, 0.0)
                              : passed_on(step.operation, index == 0, slope, a, values[step.operands[1]], values[at]);
      if (share.defined()) slopes[operand] = slopes[operand].defined() ? slopes[operand] + share : share;
    }
  }
  return slopes;
}

}  // namespace warpkiln::kernels
