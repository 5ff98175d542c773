// The functions of "warpkiln/formula.h". They settle the operands' kinds, and leave the listing to the `Tracer`.
#include <algorithm>
#include <array>
#include <cmath>

#include "api/tracer.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln {
namespace {

using api::Tracer;
using kernels::Operation;
using Input = kernels::Formula::Input;

bool is_float(const Traced& value) { return value.dtype() == DType::f32; }
bool is_boolean(const Traced& value) { return value.dtype() == DType::boolean; }
const char* kind_of(const Traced& value) {
  return is_float(value) ? "a float" : is_boolean(value) ? "a boolean" : "an integer";
}

DType number_kind(const Traced& left, const Traced& right) {
  return is_float(left) || is_float(right) ? DType::f32 : DType::i64;
}

DType common_kind(const Traced& left, const Traced& right) {
  return is_boolean(left) && is_boolean(right) ? DType::boolean : number_kind(left, right);
}

Traced as(DType kind, const Traced& value) { return Tracer::current().convert(value, kind); }

Traced unary(Operation operation, DType kind, const Traced& operand) {
  return Tracer::current().record(operation, kind, std::array{as(kind, operand)});
}

Traced binary(Operation operation, DType kind, const Traced& left, const Traced& right) {
  return Tracer::current().record(operation, kind, std::array{as(kind, left), as(kind, right)});
}

Traced arithmetic(Operation operation, const Traced& left, const Traced& right) {
  return binary(operation, number_kind(left, right), left, right);
}

/// On two booleans, `logic` means the same and gives a boolean.
Traced arithmetic_or(Operation logic, Operation operation, const Traced& left, const Traced& right) {
  const DType kind = common_kind(left, right);
  return binary(kind == DType::boolean ? logic : operation, kind, left, right);
}

Traced compare(Operation operation, const Traced& left, const Traced& right) {
  const DType kind = number_kind(left, right);
  return Tracer::current().record(operation, DType::boolean, std::array{as(kind, left), as(kind, right)});
}

Traced on_bits(Operation operation, const char* symbol, DType kind, const Traced& left, const Traced& right) {
  if (kind == DType::f32) {
    fail<TypeError>(
        "{0} takes integers or booleans, but got a float; put comparisons in brackets, as in (a < b) & (c < d)",
        symbol);
  }
  return binary(operation, kind, left, right);
}

/// By repeated squaring.
Traced whole_power(const Traced& base, int exponent) {
  if (exponent < 2) return exponent == 1 ? base : as(base.dtype(), 1);
  const Traced root = whole_power(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

Traced integer_power(Traced base, const Traced& exponent) {
  // Past 63 only 0, 1 and -1 have a power that fits, and for those only the last bit of the exponent matters.
  const Traced bits = minimum(exponent, 62 + (exponent & 1));
  Traced power = 1;
  for (int bit = 1; bit < 64; bit *= 2, base *= base) power *= where(bits & bit, base, 1);
  return power;
}

}  // namespace

Traced operator+(const Traced& left, const Traced& right) { return arithmetic(Operation::add, left, right); }
Traced operator-(const Traced& left, const Traced& right) { return arithmetic(Operation::subtract, left, right); }
Traced operator*(const Traced& left, const Traced& right) {
  return arithmetic_or(Operation::bit_and, Operation::multiply, left, right);
}

Traced operator/(const Traced& left, const Traced& right) {
  if (number_kind(left, right) != DType::f32) {
    fail<TypeError>("/ got two integers; write floor_divide(a, b), or cast(a, DType::f32) / b");
  }
  return arithmetic(Operation::divide, left, right);
}

Traced floor_divide(const Traced& left, const Traced& right) {
  return arithmetic(Operation::floor_divide, left, right);
}
Traced operator%(const Traced& left, const Traced& right) { return arithmetic(Operation::modulo, left, right); }
Traced operator-(const Traced& operand) { return unary(Operation::negate, number_kind(operand, 0), operand); }

Traced operator&(const Traced& left, const Traced& right) {
  return on_bits(Operation::bit_and, "&", common_kind(left, right), left, right);
}
Traced operator|(const Traced& left, const Traced& right) {
  return on_bits(Operation::bit_or, "|", common_kind(left, right), left, right);
}
Traced operator^(const Traced& left, const Traced& right) {
  return on_bits(Operation::bit_xor, "^", common_kind(left, right), left, right);
}
Traced operator~(const Traced& operand) {
  return on_bits(Operation::bit_xor, "~", operand.dtype(), operand, is_boolean(operand) ? Traced(true) : Traced(-1));
}
Traced operator<<(const Traced& left, const Traced& right) {
  return on_bits(Operation::shift_left, "<<", number_kind(left, right), left, right);
}
Traced operator>>(const Traced& left, const Traced& right) {
  return on_bits(Operation::shift_right, ">>", number_kind(left, right), left, right);
}

Traced operator<(const Traced& left, const Traced& right) { return compare(Operation::less, left, right); }
Traced operator<=(const Traced& left, const Traced& right) { return compare(Operation::less_equal, left, right); }
Traced operator>(const Traced& left, const Traced& right) { return right < left; }
Traced operator>=(const Traced& left, const Traced& right) { return right <= left; }
Traced operator==(const Traced& left, const Traced& right) { return compare(Operation::equal, left, right); }
Traced operator!=(const Traced& left, const Traced& right) { return compare(Operation::not_equal, left, right); }
Traced operator&&(const Traced& left, const Traced& right) {
  return binary(Operation::bit_and, DType::boolean, left, right);
}
Traced operator||(const Traced& left, const Traced& right) {
  return binary(Operation::bit_or, DType::boolean, left, right);
}
Traced operator!(const Traced& operand) { return ~as(DType::boolean, operand); }

Traced where(const Traced& condition, const Traced& if_true, const Traced& if_false) {
  const DType kind = common_kind(if_true, if_false);
  return Tracer::current().record(Operation::select, kind,
                                  std::array{as(DType::boolean, condition), as(kind, if_true), as(kind, if_false)});
}

Traced minimum(const Traced& left, const Traced& right) {
  return arithmetic_or(Operation::bit_and, Operation::minimum, left, right);
}
Traced maximum(const Traced& left, const Traced& right) {
  return arithmetic_or(Operation::bit_or, Operation::maximum, left, right);
}
Traced clamp(const Traced& operand, const Traced& least, const Traced& most) {
  return minimum(maximum(operand, least), most);
}
Traced abs(const Traced& operand) { return unary(Operation::absolute, number_kind(operand, 0), operand); }
Traced floor(const Traced& operand) {
  return is_float(operand) ? unary(Operation::floor, DType::f32, operand) : operand;
}
Traced ceil(const Traced& operand) { return is_float(operand) ? -floor(-operand) : operand; }
Traced round(const Traced& operand) {
  return is_float(operand) ? unary(Operation::round, DType::f32, operand) : operand;
}

Traced exp(const Traced& operand) { return unary(Operation::exp, DType::f32, operand); }
Traced exp2(const Traced& operand) { return unary(Operation::exp2, DType::f32, operand); }
Traced log(const Traced& operand) { return unary(Operation::log, DType::f32, operand); }
Traced log2(const Traced& operand) { return unary(Operation::log2, DType::f32, operand); }
Traced sqrt(const Traced& operand) { return unary(Operation::sqrt, DType::f32, operand); }
Traced tanh(const Traced& operand) { return unary(Operation::tanh, DType::f32, operand); }
Traced sigmoid(const Traced& operand) { return 1.0 / (1.0 + exp(-operand)); }
Traced sin(const Traced& operand) { return unary(Operation::sin, DType::f32, operand); }
Traced cos(const Traced& operand) { return unary(Operation::cos, DType::f32, operand); }

Traced pow(const Traced& base, const Traced& exponent) {
  const DType kind = number_kind(base, exponent);
  const std::optional<double> known = Tracer::number_in(exponent);
  if (known && *known >= 0 && *known < 64 && *known == std::floor(*known)) {
    return whole_power(as(kind, base), static_cast<int>(*known));
  }
  if (kind == DType::i64 && !Tracer::current().may_be_negative(exponent)) {
    return integer_power(as(kind, base), as(kind, exponent));
  }
  return known == 0.5 ? sqrt(base) : binary(Operation::power, DType::f32, base, exponent);
}

Traced cast(const Traced& operand, DType dtype) {
  const auto pass_through = [&](DType kind) {
    return Tracer::current().record(Operation::cast, kind, std::array{as(kind, operand)},
                                    static_cast<std::int64_t>(dtype));
  };
  switch (dtype) {
    case DType::boolean:
    case DType::i64: return as(dtype, operand);
    case DType::f32:
    case DType::f64: return as(DType::f32, operand);
    case DType::u8: return as(DType::i64, operand) & 255;
    case DType::i32: return pass_through(DType::i64);
    case DType::f16:
    case DType::bf16: return pass_through(DType::f32);
    default:
      fail<TypeError>("a traced value can be cast to bool, u8, i32, i64, f16, bf16, f32 or f64, but not to {}",
                      numeric::name(dtype));
  }
}

Traced lookup(const Tensor& array, std::span<const Traced> indices) {
  require(array.rank >= 0 && array.rank <= Tensor::max_rank, "an array may have up to {} axes, but has {}",
          Tensor::max_rank, array.rank);
  require(length(indices) == array.rank, "an array with {0} axes needs {0} indices to give one number, but got {1}",
          array.rank, indices.size());
  if (array.rank == 0) return lookup(Tensor::dense(array.data, array.dtype, {1}, array.location), {0});
  for (const Traced& index : indices) {
    if (index.dtype() != DType::i64)
      fail<TypeError>("an index must be an integer, but is {}; cast it to one", kind_of(index));
  }
  const DType kind = numeric::is_float(array.dtype)  ? DType::f32
                     : array.dtype == DType::boolean ? DType::boolean
                                                     : DType::i64;
  Tracer& tracer = Tracer::current();
  return tracer.record(Operation::lookup, kind, indices, tracer.capture(array));
}

Traced lookup(const Tensor& array, std::initializer_list<Traced> indices) {
  return lookup(array, std::span(indices.begin(), indices.size()));
}

void ScoreMod::trace(const Function& function) {
  if (!function) return;
  Tracer tracer("score_mod");
  const Traced result = function(tracer.input(Input::score), tracer.input(Input::batch), tracer.input(Input::head),
                                 tracer.input(Input::query), tracer.input(Input::key));
  if (is_boolean(result))
    fail<TypeError>("score_mod must give a number, but gives a boolean; to hide keys, pass a mask_mod");
  trace_ = tracer.finish(as(DType::f32, result));
}

void MaskMod::trace(const Function& function) {
  if (!function) return;
  Tracer tracer("mask_mod");
  const Traced result = function(tracer.input(Input::batch), tracer.input(Input::head), tracer.input(Input::query),
                                 tracer.input(Input::key));
  if (!is_boolean(result)) {
    fail<TypeError>(
        "mask_mod must give a boolean, but gives {}; compare it, as in x != 0, and join conditions with & and |",
        kind_of(result));
  }
  trace_ = tracer.finish(result);
}

}  // namespace warpkiln
