// The host's evaluation shares no arithmetic with the kernels, so that each checks the other.
#include "api/formula.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "api/tracer.h"
#include "numeric/element.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

using kernels::Operation;
using kernels::Step;

/// Only the field of its step's kind means anything. A boolean is an integer.
struct Number {
  std::int64_t integer = 0;
  double real = 0;
};

Number truth(bool holds) { return {.integer = holds ? 1 : 0}; }

template <typename Type>
Number compare(Operation operation, Type a, Type b) {
  if (operation == Operation::less) return truth(a < b);
  return truth(operation == Operation::less_equal ? a <= b : (a == b) == (operation == Operation::equal));
}

double real_modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double of_reals(Operation operation, double a, double b) {
  switch (operation) {
    case Operation::add: return a + b;
    case Operation::subtract: return a - b;
    case Operation::multiply: return a * b;
    case Operation::divide: return a / b;
    case Operation::floor_divide: return a / b == 0 && a * b < 0 ? -1 : std::floor(a / b);
    case Operation::modulo: return real_modulo(a, b);
    case Operation::power: return std::pow(a, b);
    case Operation::minimum: return std::isnan(b) ? b : std::min(a, b);
    case Operation::maximum: return std::isnan(b) ? b : std::max(a, b);
    case Operation::negate: return -a;
    case Operation::absolute: return std::abs(a);
    case Operation::floor: return std::floor(a);
    case Operation::round: return std::nearbyint(a);
    case Operation::exp: return std::exp(a);
    case Operation::exp2: return std::exp2(a);
    case Operation::log: return std::log(a);
    case Operation::log2: return std::log2(a);
    case Operation::sqrt: return std::sqrt(a);
    case Operation::tanh: return std::tanh(a);
    case Operation::sin: return std::sin(a);
    case Operation::cos: return std::cos(a);
    default: fail<InternalError>("operation {} is not for floats", static_cast<int>(operation));
  }
}

std::int64_t of_integers(Operation operation, std::int64_t a, std::int64_t b) {
  const auto bits = [](std::int64_t number) { return static_cast<std::uint64_t>(number); };
  const auto wrapped = [](std::uint64_t number) { return static_cast<std::int64_t>(number); };
  const auto rounds_up = [&] { return a % b != 0 && (a < 0) != (b < 0); };
  switch (operation) {
    case Operation::add: return wrapped(bits(a) + bits(b));
    case Operation::subtract: return wrapped(bits(a) - bits(b));
    case Operation::multiply: return wrapped(bits(a) * bits(b));
    case Operation::floor_divide: return b == 0 || b == -1 ? wrapped(bits(a) * bits(b)) : a / b - (rounds_up() ? 1 : 0);
    case Operation::modulo: return b == 0 || b == -1 ? 0 : a % b + (rounds_up() ? b : 0);
    case Operation::minimum: return std::min(a, b);
    case Operation::maximum: return std::max(a, b);
    case Operation::bit_and: return a & b;
    case Operation::bit_or: return a | b;
    case Operation::bit_xor: return a ^ b;
    case Operation::shift_left: return bits(b) < 64 ? wrapped(bits(a) << b) : 0;
    case Operation::shift_right: return a >> std::min<std::uint64_t>(bits(b), 63);
    case Operation::negate: return wrapped(0 - bits(a));
    case Operation::absolute: return a < 0 ? wrapped(0 - bits(a)) : a;
    default: fail<InternalError>("operation {} is not for integers", static_cast<int>(operation));
  }
}

Number cast(const Number& number, bool is_real, DType dtype) {
  if (numeric::is_float(dtype)) {
    return {.real = is_real ? numeric::round_to(number.real, dtype) : static_cast<double>(number.integer)};
  }
  if (is_real) return {.integer = static_cast<std::int64_t>(numeric::encode(number.real, DType::i64))};
  return {.integer = dtype == DType::i32 ? static_cast<std::int32_t>(number.integer) : number.integer};
}

Number look_up(const Tensor& array, const Step& step, const std::vector<Number>& known) {
  std::int64_t offset = 0;
  for (int axis = 0; axis < array.rank; ++axis) {
    const std::int64_t index = known[step.operands[axis]].integer;
    const std::int64_t size = array.shape[axis];
    if (index < -size || index >= size) return {};
    offset += (index < 0 ? index + size : index) * array.strides[axis];
  }
  if (step.kind == DType::f32) return {.real = numeric::load(array.data, offset, array.dtype)};
  const std::int64_t element = numeric::load_integer(array.data, offset, array.dtype);
  return step.kind == DType::boolean ? truth(element != 0) : Number{.integer = element};
}

double evaluate(const Trace& trace, const std::array<Number, 5>& inputs) {
  const std::vector<Step>& steps = trace.recipe.steps;
  thread_local std::vector<Number> known;
  known.resize(steps.size());
  const auto value_of = [&](const Step& step) -> Number {
    const Number& a = known[step.operands[0]];
    const Number& b = known[step.operands[1]];
    const bool reals = steps[step.operands[0]].kind == DType::f32;
    switch (step.operation) {
      case Operation::input: return inputs.at(step.detail);
      case Operation::constant: return {step.detail, std::bit_cast<double>(step.detail)};
      case Operation::lookup: return look_up(trace.arrays[step.detail], step, known);
      case Operation::cast: return cast(a, reals, static_cast<DType>(step.detail));
      case Operation::select: return a.integer != 0 ? b : known[step.operands[2]];
      case Operation::less:
      case Operation::less_equal:
      case Operation::equal:
      case Operation::not_equal:
        return reals ? compare(step.operation, a.real, b.real) : compare(step.operation, a.integer, b.integer);
      default:
        if (reals) return {.real = of_reals(step.operation, a.real, b.real)};
        return {.integer = of_integers(step.operation, a.integer, b.integer)};
    }
  };
  for (std::size_t at = 0; at < steps.size(); ++at) known[at] = value_of(steps[at]);
  return steps.back().kind == DType::f32 ? known.back().real : static_cast<double>(known.back().integer);
}

}  // namespace

const kernels::Formula* formula_of(const TracedFunction& function) {
  return function ? Tracer::trace_of(function)->formula : nullptr;
}

std::span<const Tensor> arrays_of(const TracedFunction& function) {
  return function ? Tracer::trace_of(function)->arrays : std::span<const Tensor>();
}

HostFunction on_host(const TracedFunction& function) {
  if (!function) return {};
  for (const Tensor& array : arrays_of(function)) {
    require(array.location.memory == Memory::host, "the reference can look only into arrays on the host");
  }
  return [function](double score, std::int64_t batch, std::int64_t head, std::int64_t query, std::int64_t key) {
    return evaluate(*Tracer::trace_of(function), {{{.real = score}, {batch}, {head}, {query}, {key}}});
  };
}

}  // namespace warpkiln::api
