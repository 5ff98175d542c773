#include "sim/elementwise.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <type_traits>

#include "numeric/element.h"
#include "support/error.h"

namespace warpkiln::sim {
namespace {

using ir::Opcode;
using Operands = std::span<const Element* const>;

// Each format turns elements into numbers that C++ can compute with, and back.

struct SingleFormat {
  static float decode(Element element) { return std::bit_cast<float>(static_cast<std::uint32_t>(element)); }
  static Element encode(float number) { return std::bit_cast<std::uint32_t>(number); }
};

struct FloatFormat {
  DType type;

  [[nodiscard]] double decode(Element element) const { return numeric::decode(element, type); }
  [[nodiscard]] Element encode(double number) const { return numeric::encode(number, type); }
};

struct IntegerFormat {
  explicit IntegerFormat(DType type)
      : bits(type == DType::boolean ? 1 : numeric::bits(type)),
        mask(~Element{0} >> (64 - bits)),
        sign(type == DType::i32 ? Element{1} << 31 : 0) {}

  [[nodiscard]] std::int64_t decode(Element element) const {
    return static_cast<std::int64_t>((element ^ sign) - sign);
  }
  [[nodiscard]] Element encode(Element number) const { return number & mask; }

  Element bits;
  Element mask;
  Element sign;
};

/// Maps a function over the operands. It has as many parameters as there are operands.
template <typename Format>
struct Mapper {
  Format format;
  Operands operands;
  std::span<Element> result;

  template <typename Function>
  void operator()(const Function& function) const {
    using Number = decltype(format.decode(0));
    for (std::size_t at = 0; at < result.size(); ++at) {
      const auto operand = [&](int which) { return format.decode(operands[which][at]); };
      if constexpr (std::is_invocable_v<Function, Number>) {
        result[at] = encode(function(operand(0)));
      } else if constexpr (std::is_invocable_v<Function, Number, Number>) {
        result[at] = encode(function(operand(0), operand(1)));
      } else {
        result[at] = encode(function(operand(0), operand(1), operand(2)));
      }
    }
  }

  template <typename Number>
  [[nodiscard]] Element encode(Number number) const {
    if constexpr (std::is_same_v<Number, bool>) {
      return number ? 1 : 0;
    } else {
      return format.encode(number);
    }
  }
};

template <typename Format>
void compare(Opcode code, const Mapper<Format>& map) {
  switch (code) {
    case Opcode::less: return map([](auto a, auto b) { return a < b; });
    case Opcode::less_equal: return map([](auto a, auto b) { return a <= b; });
    case Opcode::equal: return map([](auto a, auto b) { return a == b; });
    case Opcode::not_equal: return map([](auto a, auto b) { return a != b; });
    default: fail<InternalError>("`{}` has no meaning for this element type", ir::info(code).name);
  }
}

template <typename Format>
void evaluate_floats(Opcode code, const Mapper<Format>& map) {
  switch (code) {
    case Opcode::add: return map([](auto a, auto b) { return a + b; });
    case Opcode::subtract: return map([](auto a, auto b) { return a - b; });
    case Opcode::multiply: return map([](auto a, auto b) { return a * b; });
    case Opcode::divide: return map([](auto a, auto b) { return a / b; });
    case Opcode::minimum: return map([](auto a, auto b) { return b < a || std::isnan(a) ? b : a; });
    case Opcode::maximum: return map([](auto a, auto b) { return b > a || std::isnan(a) ? b : a; });
    case Opcode::negate: return map([](auto a) { return -a; });
    case Opcode::absolute: return map([](auto a) { return std::abs(a); });
    // Devices give 0 for what would be a subnormal f32, and a kernel that needs more must fail here too.
    case Opcode::exp2: return map([](auto a) { return a < -126 ? 0 : std::exp2(a); });
    case Opcode::log2: return map([](auto a) { return std::log2(a); });
    case Opcode::tanh: return map([](auto a) { return std::tanh(a); });
    case Opcode::multiply_add: return map([](auto a, auto b, auto c) { return std::fma(a, b, c); });
    default: return compare(code, map);
  }
}

/// Functions that take `Element` compute without a sign, so that they wrap.
void evaluate_integers(Opcode code, const Mapper<IntegerFormat>& map) {
  using Signed = std::int64_t;
  const Element bits = map.format.bits;
  const auto negated = [](Element a) { return 0 - a; };
  switch (code) {
    case Opcode::add: return map([](Element a, Element b) { return a + b; });
    case Opcode::subtract: return map([](Element a, Element b) { return a - b; });
    case Opcode::multiply: return map([](Element a, Element b) { return a * b; });
    case Opcode::divide:
      return map([&](Signed a, Signed b) -> Element { return b == -1 ? negated(a) : (b == 0 ? 0 : a / b); });
    case Opcode::remainder: return map([](Signed a, Signed b) { return b == 0 || b == -1 ? 0 : a % b; });
    case Opcode::minimum: return map([](Signed a, Signed b) { return std::min(a, b); });
    case Opcode::maximum: return map([](Signed a, Signed b) { return std::max(a, b); });
    case Opcode::bit_and: return map([](Element a, Element b) { return a & b; });
    case Opcode::bit_or: return map([](Element a, Element b) { return a | b; });
    case Opcode::bit_xor: return map([](Element a, Element b) { return a ^ b; });
    case Opcode::shift_left: return map([&](Element a, Element b) { return b < bits ? a << b : 0; });
    case Opcode::shift_right: return map([](Signed a, Element b) { return a >> std::min<Element>(b, 63); });
    case Opcode::negate: return map(negated);
    case Opcode::absolute: return map([&](Signed a) -> Element { return a < 0 ? negated(a) : a; });
    case Opcode::multiply_add: return map([](Element a, Element b, Element c) { return a * b + c; });
    default: return compare(code, map);
  }
}

void convert(DType from, DType to, const Element* source, std::span<Element> result) {
  if (numeric::is_float(from)) {
    for (Element& element : result) element = from_real(to_real(*source++, from), to);
  } else {
    const IntegerFormat format(from);
    for (Element& element : result) element = from_integer(format.decode(*source++), to);
  }
}

}  // namespace

Element from_real(double number, DType type) {
  return type == DType::f32 ? SingleFormat::encode(static_cast<float>(number)) : numeric::encode(number, type);
}

Element from_integer(std::int64_t number, DType type) {
  if (type == DType::f32) return SingleFormat::encode(static_cast<float>(number));
  if (numeric::is_float(type) || type == DType::boolean) return numeric::encode(static_cast<double>(number), type);
  return IntegerFormat(type).encode(number);
}

double to_real(Element element, DType type) {
  return type == DType::f32 ? SingleFormat::decode(element) : numeric::decode(element, type);
}

std::int64_t to_integer(Element element, DType type) {
  if (numeric::is_float(type)) return static_cast<std::int64_t>(numeric::encode(to_real(element, type), DType::i64));
  return IntegerFormat(type).decode(element);
}

Element read_element(const void* data, std::int64_t index, DType type) {
  const Element code = numeric::load_code(data, index, type);
  return type == DType::boolean ? std::min<Element>(code, 1) : code;
}

void write_element(void* data, std::int64_t index, DType type, Element element) {
  numeric::store_code(data, index, type, element);
}

void evaluate_constant(const ir::Op& op, DType type, std::span<Element> result) {
  if (op.attributes.has("values")) {
    const ir::Integers& values = op.attributes.integers("values");
    ensure(values.size() == result.size(), "a constant has {} values for {} elements", values.size(), result.size());
    std::transform(values.begin(), values.end(), result.begin(),
                   [&](std::int64_t value) { return from_integer(value, type); });
    return;
  }
  const double* real = std::get_if<double>(op.attributes.find("value"));
  std::fill(result.begin(), result.end(),
            real != nullptr ? from_real(*real, type) : from_integer(op.attributes.integer("value"), type));
}

void evaluate_elementwise(Opcode code, DType operand_type, DType result_type, Operands operands,
                          std::span<Element> result) {
  if (code == Opcode::select) {
    for (std::size_t at = 0; at < result.size(); ++at) result[at] = operands[operands[0][at] != 0 ? 1 : 2][at];
  } else if (code == Opcode::convert || code == Opcode::round_to) {
    convert(operand_type, result_type, operands[0], result);
  } else if (operand_type == DType::f32) {
    evaluate_floats(code, Mapper<SingleFormat>{{}, operands, result});
  } else if (numeric::is_float(operand_type)) {
    evaluate_floats(code, Mapper<FloatFormat>{{operand_type}, operands, result});
  } else {
    evaluate_integers(code, {IntegerFormat(operand_type), operands, result});
  }
}

}  // namespace warpkiln::sim
